package postgres

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/avro"
	"millrace/change"
	"millrace/reader"
)

// Scan implements reader.Scanner.
func (s *Source) Scan(ctx context.Context, t *change.Table, r change.Range, emit func(*avro.Row) error) error {
	def, err := definitionOf(t)
	if err != nil {
		return err
	}
	return s.scan(ctx, t, def, nil, def.rangeFilter(t, r), once, emit)
}

// from leaves out the tables that inherit from one, which have replicas of their own.
func (def *definition) from(t *change.Table) string {
	if def.Partitioned {
		return quoteTable(t.Name)
	}
	return "ONLY " + quoteTable(t.Name)
}

// opener begins a scan's transaction, by one or more calls of begin, and may take its snapshot.
type opener func(c *conn, begin func() error) error

func once(_ *conn, begin func() error) error { return begin() }

func (def *definition) narrow() bool {
	return slices.ContainsFunc(def.Columns, func(c column) bool { return c.Unread })
}

// begin locks the table against DDL before a snapshot is taken, since a table that was rewritten after that would look empty.
func (def *definition) begin(c *conn, t *change.Table) error {
	statements := "ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ"
	if c.TxStatus() == 'I' {
		statements = strings.TrimPrefix(statements, "ROLLBACK; ")
	}
	if !def.narrow() {
		statements += "; LOCK " + def.from(t) + " IN ACCESS SHARE MODE"
	}
	_, err := c.query(statements)
	return err
}

// checkFiles is for an account that may not read every column, and so may not LOCK. It locks by reading, and makes sure that no rewrite came between.
func (def *definition) checkFiles(c *conn, t *change.Table) error {
	if !def.narrow() {
		return nil
	}
	rewritten, err := c.query(fmt.Sprintf(`SELECT FROM %s LIMIT 0; SELECT FROM pg_class
		WHERE (oid = %d OR oid IN (SELECT relid FROM pg_partition_tree(%[2]d))) AND relfilenode <> pg_relation_filenode(oid)`, def.from(t), def.OID))
	if len(rewritten) > 0 {
		return reader.ErrChanged
	}
	return err
}

func (s *Source) scan(ctx context.Context, t *change.Table, def *definition, wanted []int, filter string, open opener, emit func(*avro.Row) error) error {
	rows := &copyReader{emit: emit, transcoders: make([]transcoder, len(t.Columns))}
	selected, expected := make([]string, len(t.Columns)), make([]string, len(t.Columns))
	for i, c := range def.Columns {
		selected[i], rows.transcoders[i] = fromCopy(t.Columns[i], c.Base, s.encoding)
		if c.Unread || wanted != nil && !slices.Contains(wanted, i) {
			selected[i] = "NULL"
		}
		expected[i] = fmt.Sprint(def.OID, c.Number, c.Type, c.Modifier, " ", t.Columns[i].Name)
	}
	statement := "COPY (SELECT " + strings.Join(selected, ", ") + " FROM " + def.from(t) + filter + ") TO STDOUT (FORMAT binary)"
	return readError(s.locking(ctx, func(c *conn) error {
		if err := open(c, func() error { return def.begin(c, t) }); err != nil {
			return err
		} else if err := def.checkFiles(c, t); err != nil {
			return err
		}
		found, err := c.query(`SELECT string_agg(concat_ws(' ', attrelid, attnum, atttypid, atttypmod, attname), ', ' ORDER BY attnum)
			FROM pg_attribute WHERE attrelid = ` + quoteText(quoteTable(t.Name)) + "::regclass AND attnum > 0 AND NOT attisdropped")
		if err != nil {
			return err
		} else if found[0][0] != strings.Join(expected, ", ") {
			return reader.ErrChanged
		}
		if _, err := c.CopyTo(context.Background(), rows, c.encoding.restore(statement)); err != nil {
			return err
		}
		_, err = c.query("COMMIT")
		return err
	}))
}

// readError tells a statement that no longer fits its table from other failures.
func readError(err error) error {
	switch code := code(err); {
	case code == codeDenied:
		return &change.Problem{Cause: "it cannot be read", Err: err, Fix: "grant SELECT on it, and BYPASSRLS if it has row-level security; or exclude it"}
	case strings.HasPrefix(code, "42") || code == "3F000" || code == "22P02" || errors.Is(err, errBadValue):
		return reader.ErrChanged
	}
	return err
}

// copyReader takes a binary COPY, of which the server sends one row at a time.
type copyReader struct {
	transcoders []transcoder
	emit        func(*avro.Row) error
	out         output
	begun       bool
}

// copyHeader has no flags and no extension.
const copyHeader = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"

func (r *copyReader) Write(message []byte) (int, error) {
	row, ok := message, true
	if !r.begun {
		row, ok = bytes.CutPrefix(row, []byte(copyHeader))
	}
	if r.begun = true; string(row) == "\xff\xff" {
		return len(message), nil
	} else if !ok || len(row) < 2 || int(binary.BigEndian.Uint16(row)) != len(r.transcoders) {
		return 0, errBadValue
	}
	r.out.Reset()
	row = row[2:]
	for _, transcode := range r.transcoders {
		if len(row) < 4 {
			return 0, errBadValue
		}
		size := int(int32(binary.BigEndian.Uint32(row)))
		if row = row[4:]; size < 0 {
			r.out.Null()
			continue
		} else if size > len(row) {
			return 0, errBadValue
		} else if err := transcode(&r.out, row[:size]); err != nil {
			return 0, err
		}
		row = row[size:]
	}
	return len(message), r.emit(&r.out.Row)
}
