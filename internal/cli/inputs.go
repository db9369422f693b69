package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/recording"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

// An input is one file to import.
type input struct {
	path     string // "-" is standard input
	member   string // the file's path within the archive at path, if it is in one
	inFolder bool   // found by us, not named by the user
	err      error  // why it is known not to be readable
}

func (in input) String() string {
	name := in.path
	if name == "-" {
		name = "standard input"
	}
	if in.member != "" {
		return name + ":" + in.member
	}
	return name
}

// fileName returns the name by which a user would find the file, once unpacked.
func (in input) fileName() string { return cmp.Or(in.member, in.path) }

// findInputs replaces each folder with the files below it.
func findInputs(args []string, stdin io.Reader, flags *outputFlags) ([]input, error) {
	var inputs []input
	for _, arg := range args {
		switch info, err := os.Stat(arg); {
		case arg == "-" && flags.writesOver(stdin):
			return nil, usagef("standard input is both a recording to import and a file to write")
		case arg == "-" || err != nil:
			inputs = append(inputs, input{path: arg})
		case info.IsDir():
			inputs = append(inputs, filesBelow(arg, flags)...)
		case flags.writes(arg):
			return nil, usagef("%s is both a recording to import and a file to write", arg)
		default:
			inputs = append(inputs, input{path: arg})
		}
	}
	return inputs, nil
}

func filesBelow(folder string, flags *outputFlags) []input {
	var inputs []input
	root := folder + string(filepath.Separator) // so that a link to a folder is followed
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			inputs = append(inputs, input{path: path, err: errors.Unwrap(err)})
		case path != root && strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() {
				return filepath.SkipDir
			}
		case !flags.writes(path):
			if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
				inputs = append(inputs, input{path: path, inFolder: true})
			}
		}
		return nil // errors travel with the inputs
	})
	if len(inputs) == 0 {
		return []input{{path: folder, err: errors.New("the folder has no files")}}
	}
	// If a merged file repeats the ranks' own files, those are the better ones to keep.
	isMerged := func(in input) int { return min(1, strings.Count(filepath.Base(in.path), "merged")) }
	slices.SortStableFunc(inputs, func(a, b input) int { return isMerged(a) - isMerged(b) })
	return inputs
}

var recordingName = regexp.MustCompile(`(?i)\.(json|sqlite3?|nsys-rep|qdrep|xplane\.pb|tar|tgz|zip)(\.\w+)?$`)

// isUnrelated reports whether err only says that a folder or an archive holds other things
// too. The members are those that were imported from the same archive.
func (in input) isUnrelated(err error, members []string) bool {
	if !in.inFolder && in.member == "" {
		return false
	}
	if errors.Is(err, recording.ErrNsysReport) {
		if in.member != "" {
			return slices.Contains(members, in.exportPath())
		}
		_, err := os.Stat(in.exportPath())
		return err == nil
	}
	_, foreign := errors.AsType[eventstore.ForeignError](err)
	return foreign || !recordingName.MatchString(in.fileName())
}

// explain adds the remedy that depends on the file's name.
func (in input) explain(err error) error {
	extension := strings.ToLower(filepath.Ext(in.fileName()))
	if _, foreign := errors.AsType[eventstore.ForeignError](err); foreign && (extension == ".nsys-rep" || extension == ".qdrep") {
		err = recording.ErrNsysReport
	}
	if !errors.Is(err, recording.ErrNsysReport) {
		return err
	}
	if in.fileName() == "-" {
		in.path = "report.nsys-rep"
	}
	return fmt.Errorf("%w: nsys export --type sqlite --output %s %s", err, shellQuote(in.exportPath()), shellQuote(in.fileName()))
}

func (in input) exportPath() string {
	name := in.fileName()
	path := strings.TrimSuffix(name, filepath.Ext(name)) + ".sqlite"
	if path == name {
		return path + ".sqlite"
	}
	return path
}

var plainWord = regexp.MustCompile(`^[\w./:@%+=,-]+$`)

func shellQuote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
