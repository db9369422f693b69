// Package nsystest makes up Nsight Systems exports for tests.
package nsystest

import (
	_ "embed"
	"os"
	"path/filepath"
	"testing"

	"github.com/ncruces/go-sqlite3"
)

// Export is the SQL for a small export with every kind of event.
//
//go:embed export.sql
var Export string

// Database returns the bytes of the database that some SQL builds.
func Database(tb testing.TB, sql string) []byte {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "export.sqlite")
	conn, err := sqlite3.Open(path)
	if err != nil {
		tb.Fatal(err)
	}
	if err := conn.Exec("PRAGMA page_size = 1024; PRAGMA synchronous = OFF; BEGIN;" + sql + "; COMMIT"); err != nil {
		tb.Fatal(err)
	}
	if err := conn.Close(); err != nil {
		tb.Fatal(err)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return content
}
