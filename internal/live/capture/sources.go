package capture

import "embed"

// Sources holds the C files of this package, from which package injection builds
// its library. A program that does not use them does not carry them.
//
//go:embed *.c *.h
var Sources embed.FS
