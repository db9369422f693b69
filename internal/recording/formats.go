package recording

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
	"github.com/otelgpu/go-otelgpu/internal/recording/kineto"
	"github.com/otelgpu/go-otelgpu/internal/recording/nsys"
	"github.com/otelgpu/go-otelgpu/internal/recording/xplane"
)

// A format is a kind of file that is either read, or refused with a reason.
type format struct {
	// matches looks at the start of the content. For a database that the Nsight reader
	// has turned down, it gets the names of the tables instead, one on each line.
	matches func(head []byte) bool

	read      func(context.Context, *content) (*eventstore.Recording, error)
	service   string // the service.name of its spans, unless the user sets one
	noGPUWork string // why a recording may have none

	// refusal says what the file is and what to do instead. In a folder, a
	// ForeignError makes a file one to skip, and any other error fails the import.
	refusal error
}

// ErrNsysReport is the error for a .nsys-rep or .qdrep file, which only Nsight
// Systems itself can read.
var ErrNsysReport = errors.New("this is an Nsight Systems report, which must be exported to SQLite first")

const (
	recordOnAMD    = "on AMD GPUs, record with the PyTorch, JAX or TensorFlow profiler"
	recordWithNsys = "record with Nsight Systems, and export the report to SQLite"
	recordWithAny  = "record with the PyTorch profiler, TensorFlow's profiler or Nsight Systems"
)

// formats is tried in order. If a reader finds that a file is not its own after all, the
// search goes on, so that a later entry can say what the file really is.
var formats = []format{
	{
		matches: xplane.Matches, read: readXPlane, service: "xla-profiler",
		noGPUWork: "Either the program launched none while it was profiled, device tracing was off, " +
			"or CUPTI failed to start (JAX and TensorFlow log that)",
	},
	{
		matches: startsWith("SQLite format 3\x00"), read: readNsys, service: "nsight-systems",
		noGPUWork: "Either the program launched none in the capture range, cuda was not in --trace, " +
			"the work ran in a child process that was not followed, or the driver is newer than this Nsight Systems",
	},
	{
		matches: mayBeJSON, read: readKineto, service: "pytorch-profiler",
		noGPUWork: "Either the program launched none while it was profiled, ProfilerActivity.CUDA was not among the activities, " +
			"or CUPTI failed to start (PyTorch logs that; another profiler may have held it)",
	},

	// Files that stand where a recording should be.
	{matches: isBlank, refusal: errors.New("the file is empty")},
	{matches: isZeros, refusal: errors.New("the file begins with nothing but zero bytes, as when a machine stops before its data reaches the disk")},
	{matches: startsWith("NVIDIA Tegra Profiler Report"), refusal: ErrNsysReport},
	{matches: startsWith("version https://git-lfs"), refusal: errors.New("this is a Git LFS pointer, not the recording; fetch that with: git lfs pull")},
	{matches: startsWith("<"), refusal: errors.New("this is HTML or XML, not a recording; a download may have saved a web page in its place")},
	{matches: startsWith("\xfd7zXZ\x00"), refusal: errors.New("this is packed with xz; pipe it in: xz -dc FILE | otelgpu import -")},
	{matches: startsWith("7z\xbc\xaf\x27\x1c"), refusal: errors.New("this is a 7-Zip archive; unpack it first")},

	// The output of other profilers.
	other(startsWith("NVR\x00"), "an Nsight Compute report, which measures single kernels", recordWithNsys),
	other(contains(`(?m)^StringTable$`), "a database of nvprof", recordWithNsys),
	other(contains(`(?m)^==\d+== (NVPROF|Profiling (application|result))|^"Type","Time\(%\)"|^"Start","Duration","Grid X"`),
		"the output of nvprof", recordWithNsys),
	other(contains(`Time ?\(%\)\W+Total Time|"Total Time ?\(ns\)"|Start ?\(\w+\)\W+Duration ?\(\w+\)|(?m)^Processing \[.*\] with \[`),
		"a table from nsys stats", "import the .sqlite file that nsys stats made beside the report"),
	other(contains(`(?m)^(rocpd_\w+|KERN|HSA|HIP)$`), "a database of AMD's rocprof", recordOnAMD),
	other(contains(`"rocprofiler-sdk-tool"|"CPU (HIP|HSA) API"|"BeginNs"|\bAgent_Id\W+Queue_Id|\bDispatch_ID\W+GPU_ID|`+
		`\bKernelName\W+gpu-id|\bCalls\W+TotalDurationNs|^"Domain","Function","Process_Id"`),
		"the output of AMD's rocprof", recordOnAMD),
	other(contains(`"pid"\s*:\s*"(CPU|CUDA) functions"`),
		"a trace of PyTorch's legacy autograd profiler, which has no kernels", "record with torch.profiler.profile"),
	other(contains(`"NEGOTIATE_[A-Z]+"`), "a Horovod timeline, which has no kernels", recordWithAny),
	other(contains(`"start_time_since_epoch_in_micros"`), "a timeline of SageMaker Debugger or Horovod", recordWithAny),
	other(contains(`"highres-ticks"|"/device:GPU:\d+"|"/host:CPU"`),
		"the Chrome trace that JAX or TensorFlow derives from a profile", "import the .xplane.pb file beside it"),
	other(isPerfetto, "a Perfetto trace", "import the profiler's own file, from which it was made; for rocprof's, "+recordOnAMD),
}

func other(matches func([]byte) bool, what, remedy string) format {
	return format{matches: matches, refusal: eventstore.ForeignError("this is " + what + ", and cannot be imported; " + remedy)}
}

const errUnknownFormat = eventstore.ForeignError("this is neither JSON from the PyTorch profiler, " +
	"an SQLite export from Nsight Systems, nor an XPlane file from JAX or TensorFlow")

// readRecording finds the format of some content, and reads it.
func readRecording(ctx context.Context, c *content) (*eventstore.Recording, error) {
	head := bytes.TrimPrefix(c.head, utf8BOM)
	var turnedDown error // by a reader
	for _, f := range formats {
		if !f.matches(head) || f.read != nil && turnedDown != nil {
			continue
		}
		if f.read == nil {
			return nil, f.refusal
		}
		rec, err := f.read(ctx, c)
		if err == nil {
			f.describe(rec)
		}
		if _, foreign := errors.AsType[eventstore.ForeignError](err); !foreign {
			return rec, err
		}
		if database, ok := errors.AsType[*nsys.OtherDatabaseError](err); ok {
			head = []byte("tables:\n" + strings.Join(database.Tables, "\n"))
		}
		turnedDown = err
	}
	if turnedDown != nil {
		return nil, turnedDown
	}
	return nil, errUnknownFormat
}

// describe adds what the table knows about a recording's format.
func (f *format) describe(rec *eventstore.Recording) {
	rec.Service = f.service
	for _, p := range rec.Processes {
		if p.Operations() > 0 {
			return
		}
	}
	switch {
	case rec.Partial:
		rec.Warnings = append(rec.Warnings, "no GPU work could be read; it may have been in the part of the file that is missing or damaged")
	case !rec.LacksOperations:
		rec.Warnings = append(rec.Warnings, "the recording has no GPU work. "+f.noGPUWork)
	}
}

var utf8BOM = []byte("\xef\xbb\xbf")

func readKineto(_ context.Context, c *content) (*eventstore.Recording, error) {
	if isUTF16(c.head) { // as Windows PowerShell writes when output is redirected
		return kineto.Read(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(c))
	}
	if bytes.HasPrefix(c.head, utf8BOM) {
		_, _ = c.Discard(len(utf8BOM)) // these bytes are in the buffer already
	}
	return kineto.Read(c)
}

func readXPlane(_ context.Context, c *content) (*eventstore.Recording, error) { return xplane.Read(c) }

func readNsys(ctx context.Context, c *content) (rec *eventstore.Recording, err error) {
	damage, fileErr := c.withFile(func(file *io.SectionReader) { rec, err = nsys.Read(ctx, file) })
	if fileErr != nil {
		return nil, fileErr
	}
	if err == nil && damage != nil {
		rec.Warnings = append(rec.Warnings, damage.Error())
	}
	return rec, err
}
