// Package install follows docs/installing.md as a newcomer would, outside the
// checkout, and puts what it installed to work. It holds only tests.
package install
