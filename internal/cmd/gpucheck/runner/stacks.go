//go:build linux

package main

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A status is the part of /proc/PID/stat that is needed here.
type status struct {
	running       bool // false for a zombie, and for a process that is gone
	parent, group int
}

func readStatus(pid int) (s status) {
	text := readProc(fmt.Sprintf("/proc/%d/stat", pid))
	var state string
	_, err := fmt.Sscan(text[strings.LastIndex(text, ")")+1:], &state, &s.parent, &s.group)
	s.running = err == nil && state != "Z"
	return s
}

// readProc returns nothing for a file that the kernel lacks, or does not let us read.
func readProc(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

// family returns a step's process, the members of its process group, and their descendants.
func family(leader int) []int {
	others := map[int]status{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != leader {
			others[pid] = readStatus(pid)
		}
	}
	pids := []int{leader}
	for i := 0; i < len(pids); i++ {
		for pid, s := range others {
			if s.parent == pids[i] || s.group == leader {
				pids = append(pids, pid)
				delete(others, pid)
			}
		}
	}
	return pids
}

// describeProcesses says where each thread is, with no debugger.
func describeProcesses(w io.Writer, pids []int) {
	fmt.Fprint(w, "Under each thread are the code addresses on its stack, innermost first. Some are left from earlier calls.\n")
	symbols := symbolTables{}
	for _, pid := range pids {
		folder := fmt.Sprintf("/proc/%d", pid)
		fmt.Fprintf(w, "\nprocess %d: %.300q\n", pid, strings.ReplaceAll(readProc(folder+"/cmdline"), "\x00", " "))
		code := readCodeMappings(folder)
		threads, _ := filepath.Glob(folder + "/task/*")
		for _, thread := range threads {
			call := readProc(thread + "/syscall")
			fmt.Fprintf(w, "  thread %s %q, wchan %q, system call %q\n",
				filepath.Base(thread), readProc(thread+"/comm"), readProc(thread+"/wchan"), call)
			for line := range strings.Lines(readProc(thread + "/stack")) {
				fmt.Fprintf(w, "    kernel %s\n", strings.TrimSpace(line))
			}
			frames := 0
			for _, word := range stackWords(folder, call) {
				i := slices.IndexFunc(code, func(m mapping) bool { return m.start <= word && word < m.end })
				if i >= 0 && frames < maxFrames {
					fmt.Fprintf(w, "    %s\n", symbols.describe(code[i].path, word-code[i].start+code[i].offset))
					frames++
				}
			}
		}
	}
}

const (
	maxFrames     = 40
	maxStackBytes = 16 << 10
)

// stackWords returns a blocked thread's program counter, and then the top of its stack.
// The kernel tells nothing of a thread that is running.
func stackWords(process, call string) []uint64 {
	fields := strings.Fields(call) // The stack pointer and the program counter come last.
	if len(fields) < 3 {
		return nil
	}
	stack, _ := strconv.ParseInt(fields[len(fields)-2], 0, 64)
	counter, _ := strconv.ParseUint(fields[len(fields)-1], 0, 64)
	words := []uint64{counter}
	memory, err := os.Open(process + "/mem")
	if err != nil {
		return words
	}
	defer memory.Close()
	data := make([]byte, maxStackBytes)
	n, _ := memory.ReadAt(data, stack) // It stops at the end of the stack.
	for at := 0; at+8 <= n; at += 8 {
		words = append(words, binary.NativeEndian.Uint64(data[at:]))
	}
	return words
}

// A mapping is the executable part of a file, in a process.
type mapping struct {
	start, end, offset uint64
	path               string
}

func readCodeMappings(process string) (code []mapping) {
	for line := range strings.Lines(readProc(process + "/maps")) {
		var m mapping
		var permissions string
		_, err := fmt.Sscanf(line, "%x-%x %s %x", &m.start, &m.end, &permissions, &m.offset)
		if slash := strings.Index(line, "/"); err == nil && slash >= 0 && strings.Contains(permissions, "x") {
			m.path = strings.TrimSpace(line[slash:])
			code = append(code, m)
		}
	}
	return code
}

// symbolTables keeps the exported functions of each file, with Value as an offset in the file.
type symbolTables map[string][]elf.Symbol

// describe names a place in a file, and the function there if the file exports it.
func (t symbolTables) describe(path string, offset uint64) string {
	if _, known := t[path]; !known {
		t[path] = readFunctions(path)
	}
	place := fmt.Sprintf("%s+%#x", filepath.Base(path), offset)
	for i := range t[path] {
		if s := &t[path][i]; s.Value <= offset && offset < s.Value+s.Size {
			return place + " " + s.Name
		}
	}
	return place
}

func readFunctions(path string) (functions []elf.Symbol) {
	file, err := elf.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	symbols, _ := file.DynamicSymbols()
	for _, s := range symbols {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && int(s.Section) < len(file.Sections) {
			section := file.Sections[s.Section]
			s.Value += section.Offset - section.Addr
			functions = append(functions, s)
		}
	}
	return functions
}
