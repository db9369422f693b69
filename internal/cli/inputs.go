package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/recording"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

// An input is one file to import.
type input struct {
	path     string // "-" is standard input
	inFolder bool   // found by us, not named by the user
	err      error  // why it is known not to be readable
}

func (in input) String() string {
	if in.path == "-" {
		return "standard input"
	}
	return in.path
}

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
	return inputs
}

var recordingName = regexp.MustCompile(`(?i)\.(json|sqlite3?|nsys-rep|qdrep)(\.\w+)?$`)

// isBystander reports whether err only says that a folder holds other things too.
func (in input) isBystander(err error) bool {
	if !in.inFolder {
		return false
	}
	if errors.Is(err, recording.ErrNsysReport) {
		_, err := os.Stat(in.exportPath())
		return err == nil
	}
	_, foreign := errors.AsType[eventstore.ForeignError](err)
	return foreign || !recordingName.MatchString(in.path)
}

// explain adds the remedy that depends on the file's name.
func (in input) explain(err error) error {
	extension := strings.ToLower(filepath.Ext(in.path))
	if _, foreign := errors.AsType[eventstore.ForeignError](err); foreign && (extension == ".nsys-rep" || extension == ".qdrep") {
		err = recording.ErrNsysReport
	}
	if !errors.Is(err, recording.ErrNsysReport) {
		return err
	}
	if in.path == "-" {
		in.path = "report.nsys-rep"
	}
	return fmt.Errorf("%w: nsys export --type sqlite --output %s %s", err, shellQuote(in.exportPath()), shellQuote(in.path))
}

func (in input) exportPath() string {
	path := strings.TrimSuffix(in.path, filepath.Ext(in.path)) + ".sqlite"
	if path == in.path {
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
