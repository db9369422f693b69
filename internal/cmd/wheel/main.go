// Wheel packs the command, its library and the Python package as a wheel. scripts/dist
// runs it in the folder of a release, which has bin/, LICENSE and licenses/.
//
//	go run ./internal/cmd/wheel VERSION GLIBC FOLDER
//
// It writes the wheel in FOLDER, and prints its name.
package main

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/csv"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/atomicfile"
	"github.com/otelgpu/go-otelgpu/python"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: wheel VERSION GLIBC FOLDER")
	}
	version := pythonVersion(os.Args[1])
	machine := strings.NewReplacer("amd64", "x86_64", "arm64", "aarch64").Replace(runtime.GOARCH)
	tag := "py3-none-manylinux_" + strings.ReplaceAll(os.Args[2], ".", "_") + "_" + machine
	name := "otelgpu-" + version + "-" + tag + ".whl"

	files, err := contents(version, tag)
	if err == nil {
		err = atomicfile.Write(filepath.Join(os.Args[3], name), func(w io.Writer) error { return writeZip(w, files) })
	}
	if err != nil {
		log.Fatal("wheel: ", err)
	}
	fmt.Println(name)
}

var (
	releaseNumber = regexp.MustCompile(`^\d+(\.\d+)*`)
	preRelease    = regexp.MustCompile(`^-(?:(a)lpha|(b)eta|(rc))\.?(\d+)$`)
	commit        = regexp.MustCompile(`^-(\d{14})-([0-9a-f]+)$`)
	localPart     = regexp.MustCompile(`[0-9a-z]+`)
)

// pythonVersion writes a Go version as PEP 440 requires. pip refuses any other form.
func pythonVersion(version string) string {
	version = strings.ToLower(strings.TrimPrefix(version, "v"))
	release := releaseNumber.FindString(version)
	rest := version[len(release):]
	if release == "" {
		release = "0"
	}
	switch parts := localPart.FindAllString(rest, -1); {
	case len(parts) == 0:
		return release
	case preRelease.MatchString(rest):
		return release + preRelease.ReplaceAllString(rest, "$1$2$3$4")
	case commit.MatchString(rest):
		return release + commit.ReplaceAllString(rest, ".dev$1+$2")
	default:
		return release + ".dev0+" + strings.Join(parts, ".")
	}
}

// contents returns the wheel's files by name.
func contents(version, tag string) (map[string][]byte, error) {
	info, scripts := "otelgpu-"+version+".dist-info", "otelgpu-"+version+".data/scripts"
	release := os.DirFS(".")
	files := map[string][]byte{}
	for _, tree := range []struct {
		source   fs.FS
		from, to string
	}{
		{python.Files, "otelgpu", "otelgpu"},
		{python.Files, "otelgpu.dist-info", info},
		// The command looks for the library in its own folder.
		{release, "bin/otelgpu", scripts + "/otelgpu"},
		{release, "bin/libotelgpu.so", scripts + "/libotelgpu.so"},
		{release, "LICENSE", info + "/licenses/LICENSE"},
		{release, "licenses", info + "/licenses"},
	} {
		err := fs.WalkDir(tree.source, tree.from, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				files[tree.to+strings.TrimPrefix(name, tree.from)], err = fs.ReadFile(tree.source, name)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	metadata := regexp.MustCompile(`(?m)^Version: .*$`)
	files[info+"/METADATA"] = metadata.ReplaceAllLiteral(files[info+"/METADATA"], []byte("Version: "+version))
	files[info+"/WHEEL"] = []byte("Wheel-Version: 1.0\nGenerator: otelgpu\nRoot-Is-Purelib: false\nTag: " + tag + "\n")

	rows := [][]string{{info + "/RECORD", "", ""}}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		sum := sha256.Sum256(files[name])
		rows = append(rows, []string{name, "sha256=" + base64.RawURLEncoding.EncodeToString(sum[:]), strconv.Itoa(len(files[name]))})
	}
	var record strings.Builder
	err := csv.NewWriter(&record).WriteAll(rows)
	files[info+"/RECORD"] = []byte(record.String())
	return files, err
}

// writeZip gives the same bytes for the same files.
func writeZip(w io.Writer, files map[string][]byte) error {
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)}
		header.SetMode(0o644)
		if strings.Contains(name, ".data/scripts/") {
			header.SetMode(0o755)
		}
		file, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := file.Write(files[name]); err != nil {
			return err
		}
	}
	return archive.Close()
}
