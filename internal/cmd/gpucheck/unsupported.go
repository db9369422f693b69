//go:build !(cgo && linux && (amd64 || arm64))

package main

import "log"

func main() { log.Fatal("gpucheck needs Linux on amd64 or arm64, and a build with cgo") }
