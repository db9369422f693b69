package recording

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/otelgpu/go-otelgpu/internal/recording/nsys/nsystest"
	"github.com/otelgpu/go-otelgpu/internal/recording/xplane/xplanetest"
)

type member struct {
	name    string
	content []byte
}

func tarOf(members ...member) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	must(0, w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "[folder]/"}))
	for _, m := range members {
		must(0, w.WriteHeader(&tar.Header{Name: m.name, Size: int64(len(m.content))}))
		must(w.Write(m.content))
	}
	must(0, w.Close())
	return archive.Bytes()
}

func zipOf(members ...member) []byte {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	must(w.Create("folder/"))
	for _, m := range members {
		must(must(w.Create(m.name)).Write(m.content))
	}
	must(0, w.Close())
	return archive.Bytes()
}

func zstdOf(content []byte) []byte {
	return must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))).EncodeAll(content, nil)
}

// describe gives a line for each file that a source holds.
func describe(t *testing.T, source io.Reader) (lines []string) {
	for f := range Files(t.Context(), source, nil) {
		if f.Err != nil {
			lines = append(lines, fmt.Sprintf("%s: %v", f.Member, f.Err))
		} else {
			lines = append(lines, fmt.Sprintf("%s: %s %q", f.Member, f.Recording.Format, f.Recording.Warnings))
		}
	}
	return lines
}

func wantFiles(t *testing.T, source io.Reader, want ...string) {
	t.Helper()
	if got := describe(t, source); !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestArchivesGiveEachFile(t *testing.T) {
	members := []member{
		{"./run/rank0.json.gz", pack(generated(5))},
		{"run/._rank0.json.gz", []byte("\x00\x05")},
		{"__MACOSX/run/x", []byte("\x00\x05")},
		{"run/notes.txt", []byte("hello")},
		{"../report.sqlite", nsystest.Database(t, nsystest.Export)},
		{"inner.zip", zipOf(member{"a.xplane.pb", xplanetest.Sample()})},
	}
	for name, archive := range map[string][]byte{
		"tar": tarOf(members...), "tar.gz": pack(tarOf(members...)), "tar.zst": zstdOf(tarOf(members...)), "zip": zipOf(members...),
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "archive")
			must(0, os.WriteFile(path, archive, 0o644))
			file := must(os.Open(path))
			defer file.Close()
			for _, source := range []io.Reader{file, bytes.NewReader(archive)} {
				wantFiles(t, source, "run/rank0.json.gz: kineto []", "run/notes.txt: this is neither", "../report.sqlite: nsys []", "inner.zip/a.xplane.pb: xplane []")
			}
		})
	}
}

func TestJoinedTarArchivesAreAllRead(t *testing.T) {
	first, second := tarOf(member{"a", generated(5)}), tarOf(member{"b", generated(6)})
	padded := slices.Concat(first, make([]byte, 10*512)) // as GNU tar fills its last record
	for _, joined := range [][]byte{slices.Concat(padded, second), slices.Concat(pack(padded), pack(second))} {
		wantFiles(t, bytes.NewReader(joined), "a: kineto []", "b: kineto []")
	}
}

func TestLinksInArchivesAreNamed(t *testing.T) {
	var tarred, zipped bytes.Buffer
	tw := tar.NewWriter(&tarred)
	must(0, tw.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "rank1.json", Linkname: "/data/rank1.json"}))
	must(0, tw.Close())
	zw, header := zip.NewWriter(&zipped), &zip.FileHeader{Name: "rank1.json"}
	header.SetMode(os.ModeSymlink)
	must(must(zw.CreateHeader(header)).Write([]byte("/data/rank1.json")))
	must(0, zw.Close())
	wantFiles(t, &tarred, "rank1.json: this is a symbolic link")
	wantFiles(t, &zipped, "rank1.json: this is a symbolic link")
}

func TestArchiveOfHiddenFilesSaysSo(t *testing.T) {
	wantFiles(t, bytes.NewReader(tarOf(member{".cache/rank0.json", generated(5)})), ": the archive has no files, or only hidden ones")
}

func TestZipWhoseFilesShareTheirDataIsRefused(t *testing.T) {
	const entrySignature, endSize, countsAt, listSizeAt = "PK\x01\x02", 22, 8, 12
	var single bytes.Buffer
	w := zip.NewWriter(&single)
	must(must(w.CreateHeader(&zip.FileHeader{Name: "a"})).Write(generated(5)))
	must(0, w.Close())
	archive, end := single.Bytes()[:single.Len()-endSize], single.Bytes()[single.Len()-endSize:]
	entry := archive[bytes.LastIndex(archive, []byte(entrySignature)):]
	copy(end[countsAt:], "\x02\x00\x02\x00")
	binary.LittleEndian.PutUint32(end[listSizeAt:], uint32(2*len(entry)))
	wantFiles(t, bytes.NewReader(slices.Concat(archive, entry, end)), ": the zip data is damaged: its files overlap")
}

func TestDamagedArchives(t *testing.T) {
	members := []member{{"a", generated(5)}, {"b", generated(200)}}
	cut := func(archive []byte) io.Reader { return bytes.NewReader(archive[:len(archive)*3/4]) }
	wantFiles(t, cut(tarOf(members...)), "a: kineto []", `b: kineto ["the tar data is damaged: it is cut short`, ": the tar data is damaged: it is cut short")
	wantFiles(t, cut(zipOf(members...)), ": the zip data is damaged: its list of files is missing")
	wantFiles(t, cut(zstdOf(generated(500))), `: kineto ["the zstd data is damaged: it is cut short`)
	wantFiles(t, bytes.NewReader(zipOf()), ": the archive has no files")

	wrongSum := pack(tarOf(members...))
	wrongSum[len(wrongSum)-6]++
	wantFiles(t, bytes.NewReader(wrongSum), "a: kineto []", "b: kineto []", ": the gzip data is damaged")
}

func TestExpansionIsLimitedInAllFilesTogether(t *testing.T) {
	blank := append([]byte("["), bytes.Repeat([]byte(" "), freeExpansion/8)...)
	small := slices.Repeat([]member{{"a.json.zst", zstdOf(blank)}}, 12)
	for name, bomb := range map[string][]byte{
		"zstd":        slices.Concat(zstdOf(blank), bytes.Repeat(zstdOf(blank[1:]), 12)),
		"zstd in tar": tarOf(small...),
		"zstd in zip": zipOf(small...),
		"zip":         zipOf(slices.Repeat([]member{{"a.json", blank}}, 12)...),
	} {
		if files := slices.Collect(Files(t.Context(), bytes.NewReader(bomb), nil)); !errors.Is(files[len(files)-1].Err, errExpansion) || len(files) > 9 {
			t.Errorf("%s gave %v", name, files)
		}
	}
}

func TestOtherLimitsOfPacking(t *testing.T) {
	packed := generated(1)
	for range maxLayers + 1 {
		packed = pack(packed)
	}
	const hugeWindow = "\x28\xb5\x2f\xfd\x00\xa8\x09\x00\x00[" // 2 GiB
	for want, content := range map[error][]byte{errLayers: packed, errZstdWindow: []byte(hugeWindow)} {
		if _, err := Read(t.Context(), bytes.NewReader(content), nil); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func FuzzFiles(f *testing.F) {
	small := member{"a", []byte(`[{"ph":"X","cat":"kernel","name":"k","ts":1,"dur":2}]`)}
	for _, seed := range [][]byte{tarOf(small), zipOf(small), zstdOf(small.content), pack(zipOf(small))} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if len(describe(t, bytes.NewReader(content))) == 0 {
			t.Error("there is neither a recording nor an error")
		}
	})
}
