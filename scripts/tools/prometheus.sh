# Debian's Prometheus, unpacked without installing its service. Package lists of its own spare the need for root.
cd "$1"
mkdir -p apt/lists/partial
apt=(apt-get --quiet=2 -o Dir::State::Lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt" -o APT::Sandbox::User="$(id -un)")
"${apt[@]}" update
"${apt[@]}" download prometheus
dpkg-deb --extract prometheus_*.deb .
rm -r apt prometheus_*.deb
