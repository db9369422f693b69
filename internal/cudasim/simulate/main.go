// Simulate runs a command on the CUDA simulator, in place of any real GPU:
//
//	go run ./internal/cudasim/simulate COMMAND...
package main

import (
	"log"
	"os"
	"os/exec"
	"syscall"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: simulate COMMAND...")
	}
	program, err := exec.LookPath(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	libs, err := cudasim.Build(cudasim.Config{})
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(syscall.Exec(program, os.Args[1:], libs.Env))
}
