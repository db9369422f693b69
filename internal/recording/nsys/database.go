package nsys

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/util/ioutil"
	"github.com/ncruces/go-sqlite3/vfs/readervfs"
)

// A database is an export in which any table, and most columns, may be missing.
type database struct {
	conn   *sqlite3.Conn
	name   string
	tables map[string]bool

	lostTables bool // the list of tables is damaged, so there may have been more
}

var opened atomic.Uint64

// open reads through an io.ReaderAt, so SQLite never sees a path, takes a lock or
// writes a journal.
func open(ctx context.Context, file *io.SectionReader) (*database, error) {
	db := &database{name: fmt.Sprintf("nsys-%d", opened.Add(1)), tables: map[string]bool{}}
	readervfs.Create(db.name, ioutil.NewSizeReaderAt(wholePages(file)))
	var err error
	if db.conn, err = sqlite3.OpenFlags("file:"+db.name+"?vfs=reader", sqlite3.OPEN_READONLY|sqlite3.OPEN_URI); err == nil {
		db.conn.SetInterrupt(ctx)
		// This makes SQLite read what there is of a file that was cut short.
		_, err = db.conn.Config(sqlite3.DBCONFIG_WRITABLE_SCHEMA, true)
	}
	if err == nil {
		// Views and virtual tables are left out: reading one would run the file's code.
		err = db.query("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0", func(r *sqlite3.Stmt) error {
			db.tables[r.ColumnText(0)] = true
			return nil
		})
	}
	if err != nil && (len(db.tables) == 0 || !isDamage(err)) {
		db.close()
		return nil, err
	}
	db.lostTables = err != nil
	return db, nil
}

// readHeader returns the size of a page, and that of the whole database if the
// header gives it.
func readHeader(file *io.SectionReader) (pageSize, size int64) {
	const pageSizeAt, changesAt, pagesAt, validForAt, maxPageSize = 16, 24, 28, 92, 1 << 16
	var header [100]byte
	if _, err := file.ReadAt(header[:], 0); err != nil {
		return maxPageSize, 0
	}
	if pageSize = int64(binary.BigEndian.Uint16(header[pageSizeAt:])); pageSize <= 1 {
		pageSize = maxPageSize
	}
	field := func(at int) int64 { return int64(binary.BigEndian.Uint32(header[at:])) }
	if field(changesAt) != field(validForAt) || pageSize&(pageSize-1) != 0 {
		return pageSize, 0
	}
	return pageSize, pageSize * field(pagesAt)
}

// wholePages leaves out a page that was cut short, which SQLite would fill with
// zeros and read as rows.
func wholePages(file *io.SectionReader) *io.SectionReader {
	size, _ := readHeader(file)
	return io.NewSectionReader(file, 0, max(file.Size()/size*size, min(size, file.Size())))
}

func (db *database) close() {
	_ = db.conn.Close() // nothing was written
	readervfs.Delete(db.name)
}

func isDamage(err error) bool {
	return errors.Is(err, sqlite3.CORRUPT) || errors.Is(err, sqlite3.IOERR_SHORT_READ) || errors.Is(err, sqlite3.ERROR)
}

func (db *database) query(sql string, visit func(*sqlite3.Stmt) error) error {
	stmt, _, err := db.conn.Prepare(sql)
	if err != nil {
		return err
	}
	defer stmt.Close()
	for stmt.Step() {
		if err := visit(stmt); err != nil {
			return err
		}
	}
	return stmt.Err()
}

// A row gives its columns by name. One that the table lacks is NULL.
type row struct {
	stmt    *sqlite3.Stmt
	columns map[string]int
}

// each visits the rows of a table, if there is one, and returns how many it visited.
func (db *database) each(table string, visit func(row) error) (rows int, err error) {
	if !db.tables[table] {
		return 0, nil
	}
	// table_info leaves out generated columns. Reading one would run SQL from the file.
	columns := map[string]int{}
	var quoted []string
	err = db.query("PRAGMA table_info("+sqlite3.QuoteIdentifier(table)+")", func(r *sqlite3.Stmt) error {
		if name := r.ColumnText(1); !strings.ContainsRune(name, 0) {
			columns[name] = len(quoted)
			quoted = append(quoted, sqlite3.QuoteIdentifier(name))
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	err = db.query("SELECT "+strings.Join(quoted, ",")+" FROM "+sqlite3.QuoteIdentifier(table), func(stmt *sqlite3.Stmt) error {
		rows++
		return visit(row{stmt, columns})
	})
	return rows, err
}

func (r row) has(column string) bool {
	i, ok := r.columns[column]
	return ok && r.stmt.ColumnType(i) != sqlite3.NULL
}

func (r row) int(column string) int64 {
	if i, ok := r.columns[column]; ok {
		return r.stmt.ColumnInt64(i)
	}
	return 0
}

func (r row) uint32(column string) uint32 { return uint32(r.int(column)) }

func (r row) float(column string) float64 { return r.stmt.ColumnFloat(r.columns[column]) }

func (r row) text(column string) string {
	if i, ok := r.columns[column]; ok {
		return r.stmt.ColumnText(i)
	}
	return ""
}
