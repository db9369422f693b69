//go:build !(cgo && linux && (amd64 || arm64))

package main

import "log"

func main() { log.Fatal("the benchmarks need live capture: Linux, amd64 or arm64, and cgo") }
