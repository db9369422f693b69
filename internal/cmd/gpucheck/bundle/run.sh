#!/bin/sh
# Checks otelgpu, and what it assumes of CUPTI, on this machine's GPU. It needs the
# NVIDIA driver, and no toolkit, compiler or network.
#
#   ./run.sh [--short | --soak SECONDS]
#
# It writes summary.txt and results.tar.gz to $OUT, or else to a new folder here. Each
# libcupti in lib/ that suits the driver is tried, or only $OTELGPU_CUPTI_PATH if set.
# The exit status is 1 if a step failed or an assumption did not hold.
set -u

usage() { echo "usage: $0 [--short | --soak SECONDS]" >&2 && exit 2; }

short=false
limit=100 # seconds for a step
soak=120  # and more for a soak
case $#:${1:-} in
0:) ;;
1:--short) short=true ;;
2:--soak) soak=$2 ;;
*) usage ;;
esac
case $soak in "" | *[!0-9]* | 0?*) usage ;; esac
bundle=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd) || exit
out=${OUT:-otelgpu-results-$(date +%Y%m%d-%H%M%S)}
mkdir -p -- "$out" && out=$(CDPATH='' cd -- "$out" && pwd) && : >"$out/summary.txt" || exit
named=${OTELGPU_CUPTI_PATH:-}
case $named in
/*) ;;
*/*) named=$PWD/$named ;; # the steps run in other folders
esac
failures=
libraries= # those that work

# pack replaces the archive whole, so that a kill leaves the last one.
pack() { tar -C "$work" -czf "$out/results.new" . && mv -f "$out/results.new" "$out/results.tar.gz"; }

work=$(mktemp -d) && work=$(CDPATH='' cd -- "$work" && pwd) || exit
trap 'pack && rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
# shellcheck disable=SC3045 # every sh on Linux has it
ulimit -c 0 # A core file would swamp the archive.

say() { printf '%s\n' "$*" | tee -a "$out/summary.txt"; }

# use FOLDER: the next steps work there, with the libcupti that it is named after.
use() {
	folder=$1
	mkdir -p "$work/$folder"
	case $folder in
	cupti*) export OTELGPU_CUPTI_PATH="$bundle/lib/cuda${folder#cupti}/libcupti.so.${folder#cupti}" ;;
	*) export OTELGPU_CUPTI_PATH="$named" ;;
	esac
}

# step NAME COMMAND...: runs in the folder, and keeps the output there as NAME.txt.
step() {
	say "" && say "== $folder: $1"
	log=$work/$folder/$1.txt
	shift
	(cd "$work/$folder" && exec timeout --foreground --kill-after=10 "$limit" "$@") >"$log" 2>&1
	status=$?
	head -n 100 "$log" | tee -a "$out/summary.txt"
	case $status in
	0) ;;
	124) say "This step hung, and was ended after $limit s." ;;
	*) say "This step ended with exit status $status." ;;
	esac
	pack
	return $status
}

must() { step "$@" || failures="$failures $folder/$1"; }

experiment() { must "$1-$2" "$bundle/bin/gpucheck" -short=$short -soak="${soak}s" "$2"; }

# driver_too_old reads doctor's findings. Within a major version it is CUPTI that refuses,
# with a code that has other causes too, so the two versions must bear it out.
driver_too_old() {
	grep -q '^FAILED  *libcupti .* but the driver supports only' "$log" && return
	driver=$(sed -n 's/^ok  *driver .* for CUDA up to //p' "$log")
	cupti=$(sed -n 's/^[a-z]*  *version  *CUPTI \([0-9]*\.[0-9]*\).*/\1/p' "$log")
	grep -q '^FAILED  *attach .* CUPTI_ERROR_NOT_INITIALIZED' "$log" &&
		[ "${driver%.*}" = "${cupti%.*}" ] && [ "${driver#*.}" -lt "${cupti#*.}" ]
}

# try FOLDER WHAT: succeeds if that libcupti works. If it should have, that is a failure.
try() {
	use "$1"
	step doctor "$bundle/bin/otelgpu" doctor --offline && return
	if [ $status -eq 1 ] && driver_too_old; then
		say "not run   all checks with $2, as the driver is too old for it"
	elif [ $status -ne 1 ] || ! grep -q '^FAILED  *libcupti .* no libcupti for CUDA' "$log"; then
		failures="$failures $folder/doctor"
	fi
	return 1
}

say "$("$bundle/bin/otelgpu" version) on $(uname -srm), $(date -u +%Y-%m-%dT%H:%MZ)"
if command -v nvidia-smi >/dev/null; then
	say "$(timeout 60 nvidia-smi --query-gpu=name,driver_version,compute_mode,memory.used,memory.total --format=csv 2>&1)"
fi

try machine "the machine's own CUPTI" && own_works=true || own_works=false
own_wanted=true
if [ -z "$named" ]; then
	own_wanted=false
	for major in 13 12; do
		if try "cupti$major" "the bundle's CUPTI $major"; then libraries="$libraries $folder"; else own_wanted=true; fi
	done
fi
if $own_wanted && $own_works; then
	libraries="$libraries machine"
fi

for library in $libraries; do
	use "$library"
	must self-test "$bundle/bin/otelgpu" doctor --offline --self-test
	experiment 1 launches
	experiment 2 nesting
	experiment 2 peer-copies
	experiment 3 flushing
	experiment 3 span-delay
	experiment 4 devices
	experiment 4 late-attach
	experiment 5 costs
	experiment 5 clocks
	experiment 6 injection
	experiment 6 no-gpu
done

# These use no libcupti, or PyTorch's.
if grep -q '^ok  *devices' "$work/machine/doctor.txt"; then
	use common
	experiment 7 fallback
	experiment 7 nvml
	experiment 6 torch
fi

# The soaks come last, so that a run which is cut short loses least.
limit=$((limit + soak))
for library in $libraries; do
	use "$library"
	if [ "$soak" -gt 0 ]; then experiment 5 soak; else say "not run   the soak, as --soak is 0"; fi
done

say ""
if grep -q 'CUDA simulator' "$work/machine/doctor.txt"; then
	say "This was the CUDA simulator, not a GPU: every figure is the simulator's, and no assumption is settled."
fi
skips=$(sed -n 's/^not run  */  /p' "$out/summary.txt" | sort -u)
[ -z "$skips" ] || { say "Not run:" && say "$skips"; }
say "The results are in $out."
[ -z "$failures" ] || say "FAILED:$failures"
[ -n "$libraries" ] || say "FAILED: no CUPTI works here, so nothing was checked with one. The doctor's findings above say why."
[ -z "$failures" ] && [ -n "$libraries" ] || exit 1
say "Every step that ran passed."
