# The headers and libraries of glibc 2.28, the oldest that a release runs on. scripts/dist builds against them.
case $(uname -m) in
x86_64) platform=linux-64 ;;
*) platform=linux-$(uname -m) ;;
esac
micromamba create --quiet --yes --prefix "$1" --channel conda-forge --override-channels "sysroot_$platform=2.28" >/dev/null
