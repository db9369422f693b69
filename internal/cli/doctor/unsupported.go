//go:build !(cgo && linux && (amd64 || arm64))

package doctor

const canCapture = false
