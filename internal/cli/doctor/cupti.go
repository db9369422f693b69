package doctor

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/cupti"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/stream"
	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/nvtx"
)

const remedyLibrary = "install another version of CUPTI, and name its libcupti in " + capture.LibraryVariable

// What cuptiGetVersion reports.
const (
	cupti124 stream.CUPTIVersion = 22
	cupti125 stream.CUPTIVersion = 23
	cupti128 stream.CUPTIVersion = 26
	cupti130 stream.CUPTIVersion = 130000
)

// probe goes the way that otelgpu.Start does, one step at a time.
func probe(r reporter, library string) {
	if !probeDriver(r) {
		return
	}
	devices := probeDevices(r)
	if len(devices) == 0 {
		return
	}
	if info, ok := probeLibrary(r, library); ok {
		r.report(assessVersion(info, devices))
		probeCapture(r, info.Library.Path)
	}
}

// onDisk is false of a bare name, which the dynamic loader may or may not find.
func onDisk(c capture.Candidate) bool { return strings.Contains(c.Path, "/") }

// probeLibrary loads the candidates one by one, so that a crash has a name.
func probeLibrary(r reporter, library string) (capture.Info, bool) {
	// The search goes up to the driver's major version, which any attempt to load finds out.
	_, _ = capture.Load(os.DevNull)
	candidates := capture.Candidates(library)
	var others []string
	for i, c := range candidates {
		r.send(message{Library: c.Path})
		r.begin(checkLibrary, fmt.Sprintf("loading %s (%s)", c.Path, c.Origin), remedyLibrary)
		info, err := capture.Load(c.Path)
		if err != nil {
			if onDisk(c) {
				others = append(others, fmt.Sprintf("passed over (%s): %s", c.Origin, fromCapture(checkLibrary, err).Cause))
			}
			continue
		}
		for _, later := range candidates[i+1:] {
			if onDisk(later) {
				others = append(others, fmt.Sprintf("later in the search: %s (%s)", later.Path, later.Origin))
			}
		}
		return info, r.report(passed(checkLibrary, fmt.Sprintf("%s (%s)", info.Library.Path, c.Origin), others...))
	}
	info, err := capture.Load(library) // for the error that a program would get
	if err == nil {
		return info, r.report(passed(checkLibrary, fmt.Sprintf("%s (%s)", info.Library.Path, info.Library.Origin), others...))
	}
	f := fromCapture(checkLibrary, err)
	if len(others) > 1 {
		f.Details = others[1:]
	}
	if len(candidates) == 1 && candidates[0].Origin == capture.LibraryVariable {
		f.Remedy = "correct " + capture.LibraryVariable + ", or unset it to have libcupti searched for"
	}
	return info, r.report(f)
}

// fromCapture splits an error of package capture, which ends with its remedy.
func fromCapture(check string, err error) Finding {
	text := strings.TrimPrefix(fmt.Sprint(err), capture.ErrUnavailable.Error()+": ")
	at := strings.LastIndex(text, "; ")
	if at < 0 {
		return failed(check, text, remedyLibrary)
	}
	f := failed(check, text[:at], text[at+len("; "):])
	if strings.Contains(f.Remedy, "otelgpu doctor") {
		f.Remedy = remedyLibrary
	}
	return f
}

// assessVersion only warns: whether a doubtful pair works is for the later checks to show.
func assessVersion(info capture.Info, devices []cuda.Device) Finding {
	v := info.CUPTI
	for _, d := range devices {
		switch capability := 10*d.Major + d.Minor; {
		case v >= cupti130 && capability < 75:
			return warned(checkVersion, fmt.Sprintf("CUPTI %s needs compute capability 7.5, and the %s has %d.%d", v, d.Name, d.Major, d.Minor),
				"name the libcupti of CUDA 12 in "+capture.LibraryVariable)
		case v < cupti128 && capability >= 100:
			return warned(checkVersion, fmt.Sprintf("CUPTI %s is older than the %s, and is likely to report none of its work", v, d.Name),
				"name the libcupti of CUDA 12.8 or later in "+capture.LibraryVariable)
		}
	}
	if warnings := v.Warnings(); len(warnings) > 0 {
		f := fromCapture(checkVersion, errors.New(warnings[0]))
		f.Status, f.Details = Warning, warnings[1:]
		return f
	}
	switch {
	case info.Library.Major == 11:
		return warned(checkVersion, "CUPTI 11.8 has been reported to hang when it stops tracing CUDA graphs",
			"if the program uses graphs, name the libcupti of CUDA 12 in "+capture.LibraryVariable)
	case v == cupti124 || v == cupti125:
		return warned(checkVersion, fmt.Sprintf("CUPTI %s may lose kernels: that has been reported from 12.4 Update 1 until 12.5 Update 1", v),
			"run otelgpu doctor --self-test, or name the libcupti of CUDA 12.6 or later in "+capture.LibraryVariable)
	}
	return passed(checkVersion, fmt.Sprintf("CUPTI %s suits the driver and the GPUs, and is not known to be bad", v))
}

// probeCapture starts tracing, sends one NVTX range through, and stops.
func probeCapture(r reporter, path string) {
	const name = "otelgpu doctor"
	r.begin(checkAttach, "starting to trace with "+path, remedyLibrary)
	source, err := cupti.Open(cupti.WithLibrary(path))
	if err != nil {
		r.report(fromCapture(checkAttach, err))
		return
	}
	nvtx.Push(name).Pop()

	r.begin(checkAttach, "flushing and stopping "+path, remedyLibrary)
	var arrived bool
	look := func(b *activity.Batch) {
		arrived = arrived || slices.ContainsFunc(b.Ranges, func(e activity.RangeEvent) bool { return e.Name == name })
	}
	if err := errors.Join(source.Read(look), source.Close(look)); err != nil {
		r.report(fromCapture(checkAttach, err))
		return
	}
	r.report(passed(checkAttach, "CUPTI started, flushed and stopped"))
	if arrived {
		r.report(passed(checkNVTX, "no other tool is injected, and a test range arrived"))
	} else {
		r.report(warned(checkNVTX, "a test range did not arrive, so ranges will not become spans", "look in LD_PRELOAD for another NVTX tool"))
	}
}
