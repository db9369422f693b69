// Package nsys reads the SQLite export of an Nsight Systems report, from 2021 on.
//
// It reads only the tables named in this package. The others hold the recorded
// program's environment, its command line and the machine's processes.
package nsys

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

type reader struct {
	out     *eventstore.Builder
	origin  int64
	strings map[int64]string
	texts   map[int64]eventstore.Text // of the strings in use
	calls   map[int64]eventstore.Text // the same, as names of API functions
	invalid map[eventstore.Text]bool  // texts that were not UTF-8
	err     error

	at              position // the row being read
	untimed, flawed eventstore.FlawCounter[position]

	devices
	nvtx
}

// A position is a row of a table, counted from 1.
type position struct {
	table string
	row   int
}

func (p position) String() string { return fmt.Sprintf("row %d of %s", p.row, p.table) }

// An OtherDatabaseError refuses a database that Nsight Systems did not write.
type OtherDatabaseError struct{ Tables []string }

func (e *OtherDatabaseError) Error() string { return e.Unwrap().Error() }

func (*OtherDatabaseError) Unwrap() error {
	return eventstore.ForeignError("this SQLite database is not an Nsight Systems export: it has no StringIds table")
}

// Read reads an export.
func Read(ctx context.Context, file *io.SectionReader) (rec *eventstore.Recording, err error) {
	defer func() {
		// The SQLite package panics when a file makes it run out of its memory.
		if cause := recover(); cause != nil {
			rec, err = nil, fmt.Errorf("the SQLite database is damaged: %v", cause)
		}
	}()
	// SQLite notices a cut only if a query reaches it, and whole tables may be gone.
	flaw := "damaged"
	_, size := readHeader(file)
	cut := size > file.Size()
	if cut {
		flaw = fmt.Sprintf("cut short at byte %d of %d", file.Size(), size)
	}
	db, err := open(ctx, file)
	if err != nil {
		return nil, fmt.Errorf("the SQLite database is %s, and cannot be opened (%w); export it again", flaw, err)
	}
	defer db.close()
	if !db.tables["StringIds"] && !db.tables["NVTX_EVENTS"] && (db.tables["StringTable"] || !cut && !db.lostTables) {
		return nil, &OtherDatabaseError{slices.Sorted(maps.Keys(db.tables))}
	}

	r := &reader{
		out:     eventstore.NewBuilder(),
		strings: map[int64]string{}, texts: map[int64]eventstore.Text{}, calls: map[int64]eventstore.Text{},
		invalid: map[eventstore.Text]bool{},
		nvtx:    nvtx{domains: map[domainKey]eventstore.Text{}, categories: map[categoryKey]string{}},
	}
	var damaged []string
	if db.lostTables {
		damaged = append(damaged, "the list of tables")
	}
	for _, table := range r.tables() {
		r.at = position{table: table.name}
		rows, err := db.each(table.name, func(row row) error {
			r.at.row++
			table.read(row)
			return r.err
		})
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case isDamage(err):
			if position := fmt.Sprintf("%s after %d rows", table.name, rows); len(damaged) == 0 || damaged[len(damaged)-1] != position {
				damaged = append(damaged, position)
			}
		case err != nil:
			return nil, fmt.Errorf("%w, in %v", err, r.at)
		}
	}
	if damaged != nil {
		flaw += ", so reading stopped in " + strings.Join(damaged, ", ")
	}
	if r.out.CutShort = cut || damaged != nil; r.out.CutShort {
		if len(r.out.Processes) == 0 {
			return nil, fmt.Errorf("no event could be read: the SQLite database is %s; export it again", flaw)
		}
		r.out.Warnf("the database is %s; export it again", flaw)
	}
	return r.finish(), nil
}

type table struct {
	name string
	read func(row)
}

// tables lists what is read. A table comes after those that it refers to.
func (r *reader) tables() []table {
	return []table{
		{"StringIds", func(row row) { r.strings[row.int("id")] = row.text("value") }},
		{"TARGET_INFO_SESSION_START_TIME", func(row row) { r.origin, _ = row.time("utcEpochNs") }},
		{"TARGET_INFO_GPU", r.readGPU},
		{"TARGET_INFO_CUDA_DEVICE", r.readOrdinal},
		{"CUPTI_ACTIVITY_KIND_RUNTIME", r.readCall},
		{"CUPTI_ACTIVITY_KIND_KERNEL", r.readKernel},
		{"CUPTI_ACTIVITY_KIND_MEMCPY", r.readMemcpy},
		{"CUPTI_ACTIVITY_KIND_MEMSET", r.readMemset},
		{"CUPTI_ACTIVITY_KIND_GRAPH_TRACE", r.readGraph},
		{"CUDA_GPU_MEMORY_USAGE_EVENTS", r.readAllocation},
		{"NVTX_EVENTS", r.readDeclaration},
		{"NVTX_EVENTS", r.readRange},
	}
}

func (r *reader) finish() *eventstore.Recording {
	r.flawed.Warn(r.out, "repaired names with invalid UTF-8")
	r.untimed.Warn(r.out, "left out rows with no usable start or end")
	r.out.Unreadable += r.untimed.Count
	for key, events := range r.out.Processes {
		pid := key & idMask
		events.Devices = r.devicesOf(pid)
		if pid != 0 {
			events.Attributes = append(events.Attributes, attr.ProcessID.Int64(pid))
		}
	}
	if first, _ := r.out.Bounds(); first > eventstore.EarliestDate {
		r.origin = 0 // exported with --ts-normalize
	}
	return r.out.Finish(eventstore.Nsys, r.origin)
}

// A global id has the thread in its low bits, then the process, then the machine.
const (
	idBits = 24
	idMask = 1<<idBits - 1
)

func (r *reader) process(globalID int64) *eventstore.Events { return r.out.Process(globalID >> idBits) }

func (r row) time(column string) (int64, bool) {
	at := r.int(column)
	if at <= -eventstore.MaxTime || at >= eventstore.MaxTime || at == 0 && !r.has(column) {
		return 0, false
	}
	return at, true
}

func (r *reader) interval(row row) (start, end int64, ok bool) {
	start, hasStart := row.time("start")
	end, hasEnd := row.time("end")
	if ok = hasStart && hasEnd; !ok {
		r.untimed.Add(r.at)
	}
	return start, end, ok
}

func (r *reader) text(s string) eventstore.Text {
	if len(s) > eventstore.MaxName {
		r.err = eventstore.ErrNameSize
		return 0
	}
	if utf8.ValidString(s) {
		return r.out.Text(s)
	}
	text := r.out.Text(strings.ToValidUTF8(s, "\uFFFD"))
	r.invalid[text] = true
	return text
}

// name returns text, and counts the current row as flawed if the text had to be repaired.
func (r *reader) name(text eventstore.Text) eventstore.Text {
	if r.invalid[text] {
		r.flawed.Add(r.at)
	}
	return text
}

// lookup returns the string with an id.
func (r *reader) lookup(id int64) eventstore.Text {
	text, ok := r.texts[id]
	if !ok {
		text = r.text(r.strings[id])
		r.texts[id] = text
	}
	return text
}
