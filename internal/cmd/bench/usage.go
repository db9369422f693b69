//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// usage is what this process has used so far.
type usage struct {
	cpu         time.Duration
	allocations uint64
}

func used() usage {
	var r syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &r))
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return usage{time.Duration(r.Utime.Nano() + r.Stime.Nano()), m.Mallocs}
}

// per returns the CPU nanoseconds and the allocations since u, for each of n things.
func (u usage) per(n int) result {
	now := used()
	return result{"ns": float64(now.cpu-u.cpu) / float64(n), "allocations": float64(now.allocations-u.allocations) / float64(n)}
}

// cpuOf returns the user and system time of another process, without its children's.
func cpuOf(pid int) time.Duration {
	// The number of a process's CPU clock follows from its id, as in clock_getcpuclockid.
	var t unix.Timespec
	check(unix.ClockGettime(^int32(pid)<<3|2, &t))
	return time.Duration(t.Nano())
}

func memoryMiB(field string) float64 { return memoryMiBOf(os.Getpid(), field) }

// memoryMiBOf reads a field of a process's status: VmRSS now, or VmHWM at its peak.
func memoryMiBOf(pid int, field string) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), field+":")
	var kibibytes float64
	must(fmt.Sscan(rest, &kibibytes))
	return kibibytes / 1024
}

// startProfile profiles each job into the folder that BENCH_PROFILES names, if it does.
func startProfile() (stop func()) {
	dir := os.Getenv("BENCH_PROFILES")
	if dir == "" {
		return func() {}
	}
	check(pprof.StartCPUProfile(must(os.Create(dir + "/" + os.Getenv(jobVariable) + ".prof"))))
	return pprof.StopCPUProfile
}
