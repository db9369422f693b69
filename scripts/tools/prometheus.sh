# Debian's Prometheus, unpacked without installing its service. It needs a prior apt-get update.
cd "$1"
apt-get download --quiet=2 -o APT::Sandbox::User="$(id -un)" prometheus
dpkg-deb --extract prometheus_*.deb .
rm prometheus_*.deb
