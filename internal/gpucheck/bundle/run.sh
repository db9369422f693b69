#!/bin/sh
# Checks otelgpu, and what it assumes of CUPTI, on this machine's GPU. It needs the
# NVIDIA driver, and no toolkit, compiler or network.
#
#   ./run.sh [--short]
#
# Results go to $OUT, or else to a new folder here; summary.txt has them all. Each
# libcupti in lib/ that suits the machine is tried, or only $OTELGPU_CUPTI_PATH if set.
# The exit status is 1 if a step failed or an assumption did not hold.
set -u

case $* in
"") short=false ;;
--short) short=true ;;
*) echo "usage: $0 [--short]" >&2 && exit 2 ;;
esac
bundle=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd) || exit
out=${OUT:-otelgpu-results-$(date +%Y%m%d-%H%M%S)}
mkdir -p -- "$out" && out=$(CDPATH='' cd -- "$out" && pwd) && : >"$out/summary.txt" || exit
case ${OTELGPU_CUPTI_PATH:-/} in
/*) ;;
*/*) OTELGPU_CUPTI_PATH=$PWD/$OTELGPU_CUPTI_PATH ;; # the steps run in other folders
esac
failures=
checked=false

say() { printf '%s\n' "$*" | tee -a "$out/summary.txt"; }

# step NAME COMMAND...: runs in $folder, and keeps the output there as NAME.txt.
step() {
	name=$1
	shift
	say "" && say "== ${folder##*/}: $name"
	(cd "$folder" && exec timeout --foreground --kill-after=10 300 "$@") >"$folder/$name.txt" 2>&1
	status=$?
	head -n 100 "$folder/$name.txt" | tee -a "$out/summary.txt"
	[ $status -ne 124 ] || say "This step hung, and was ended."
	return $status
}

must() { step "$@" || failures="$failures ${folder##*/}/$1"; }

experiment() { must "$1-$2" "$bundle/bin/gpucheck" -short=$short "$2"; }

doctor() {
	folder=$out/$1
	mkdir -p "$folder" && step doctor "$bundle/bin/otelgpu" doctor --offline
}

check_everything() {
	checked=true
	must self-test "$bundle/bin/otelgpu" doctor --offline --self-test
	experiment 1 launches
	experiment 2 nesting
	experiment 2 peer-copies
	experiment 3 flushing
	experiment 4 devices
	experiment 4 late-attach
	experiment 5 costs
	experiment 5 clocks
	experiment 5 soak
	experiment 6 injection
	experiment 6 torch
	experiment 6 no-gpu
}

say "$("$bundle/bin/otelgpu" version) on $(uname -srm), $(date -u +%Y-%m-%dT%H:%MZ)"
if command -v nvidia-smi >/dev/null; then
	say "$(timeout 60 nvidia-smi --query-gpu=name,driver_version,compute_mode,memory.used,memory.total --format=csv 2>&1)"
fi

doctor machine && own_works=true || own_works=false
if [ -z "${OTELGPU_CUPTI_PATH:-}" ]; then
	for major in 13 12; do
		export OTELGPU_CUPTI_PATH="$bundle/lib/cuda$major/libcupti.so.$major"
		if doctor "cupti$major"; then check_everything; else say "not run   all checks with CUPTI $major, which does not work here"; fi
	done
	unset OTELGPU_CUPTI_PATH
fi
if ! $checked && $own_works; then
	folder=$out/machine
	check_everything
fi

say ""
if grep -q 'CUDA simulator' "$out/machine/doctor.txt"; then
	say "This was the CUDA simulator, not a GPU: every figure is the simulator's, and no assumption is settled."
fi
skips=$(sed -n 's/^not run  */  /p' "$out/summary.txt" | sort -u)
[ -z "$skips" ] || { say "Not run:" && say "$skips"; }
say "The results are in $out."
if ! $checked; then
	say "FAILED: no CUPTI works here, so nothing was checked. The doctor's findings above say why."
elif [ -n "$failures" ]; then
	say "FAILED:$failures"
else
	say "Every step that ran passed."
	exit 0
fi
exit 1
