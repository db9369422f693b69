// Samples writes the simulated recordings in the top-level testdata folder.
//
//	go run ./internal/cmd/samples testdata
//
// They are traces as the PyTorch profiler writes them, of a small model that never ran
// on any GPU. The same program always writes the same bytes.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
)

// samples maps each file to the run that it records. testdata/README.md describes them.
var samples = map[string]run{
	"before.json":      {seed: 1},
	"after.json":       {seed: 2, slowAttention: true, pageableInput: true},
	"ranks/rank0.json": {seed: 3, ranks: 2, rank: 0},
	"ranks/rank1.json": {seed: 3, ranks: 2, rank: 1},
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: samples FOLDER")
	}
	for name, r := range samples {
		path := filepath.Join(os.Args[1], name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			log.Fatal(err)
		}
		if err := os.WriteFile(path, r.trace(), 0o644); err != nil {
			log.Fatal(err)
		}
		fmt.Println(path)
	}
}
