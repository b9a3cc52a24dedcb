package mysql

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	proto "github.com/go-mysql-org/go-mysql/mysql"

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
	filter, err := rangeFilter(t, def, r)
	if err != nil {
		return err
	}
	return s.scan(ctx, t, nil, filter, emit)
}

func (s *Source) scan(ctx context.Context, t *change.Table, wanted []int, filter string, emit func(*avro.Row) error) error {
	q, err := s.newScan(ctx, t, wanted, filter, emit)
	if err != nil {
		return err
	}
	return s.pool.With(ctx, func(c *conn) error {
		if err := c.exec("START TRANSACTION"); err != nil {
			return err
		}
		if err := s.unchanged(c, t, q.def); err != nil {
			return err
		}
		if err := q.run(c); err != nil {
			return s.readError(err)
		}
		return c.exec("COMMIT")
	})
}

// Snapshot implements reader.Scanner. It locks the table for as long as it takes
// to open a snapshot, or for the whole read if the engine has none.
func (s *Source) Snapshot(ctx context.Context, t *change.Table, pinned func(reader.Head), emit func(*avro.Row) error) error {
	q, err := s.newScan(ctx, t, nil, "", emit)
	if err != nil {
		return err
	}
	// pin runs on the connection that will read, while the table is locked.
	pin := func(c *conn) error {
		if err := s.unchanged(c, t, q.def); err != nil {
			return err
		}
		head, err := s.headOn(c)
		if err == nil {
			pinned(head)
		}
		return err
	}
	return s.pool.With(ctx, func(c *conn) error {
		if q.def.Engine != "innodb" {
			return s.locked(c, t.Name, func() error {
				if err := pin(c); err != nil {
					return err
				}
				return s.readError(q.run(c))
			})
		}
		// Opening the table first keeps DDL from queueing between the lock and the read.
		if err := c.exec("START TRANSACTION"); err != nil {
			return err
		}
		if _, err := s.open(c, t.Name); err != nil {
			return err
		}
		err := s.pool.With(ctx, func(locker *conn) error {
			return s.locked(locker, t.Name, func() error {
				// A transaction's snapshot is taken at its first read of a row.
				if err := c.exec("SELECT 1 FROM " + quoteTable(t.Name) + " LIMIT 1"); err != nil {
					return s.readError(err)
				}
				return pin(c)
			})
		})
		if err != nil {
			return err
		}
		if err := q.run(c); err != nil {
			return s.readError(err)
		}
		return c.exec("COMMIT")
	})
}

// locked keeps writers from a table during work. They may queue behind the wait for
// the lock too, so that is short, and the backfill tries again later.
// The server lets them go on if Millrace is frozen or cut off meanwhile.
func (s *Source) locked(c *conn, name change.Name, work func() error) error {
	if err := c.exec("SET SESSION lock_wait_timeout = 1, wait_timeout = 5"); err != nil {
		return err
	}
	switch err := c.exec("LOCK TABLES " + quoteTable(name) + " READ"); {
	case code(err) == proto.ER_LOCK_WAIT_TIMEOUT:
		return errors.New("it has no key, so its backfill needs a moment in which no open transaction has written to it")
	case err != nil:
		return s.readError(s.denied(err, "LOCK TABLES"))
	}
	if err := work(); err != nil {
		return err
	}
	if err := c.exec("UNLOCK TABLES"); err != nil {
		return err
	}
	return c.exec("SET SESSION lock_wait_timeout = 10, " + usualTimeouts)
}

// scan reads rows through the binary protocol, which keeps every bit of a FLOAT.
type scan struct {
	def         *definition
	statement   string
	whole       bool
	transcoders []transcoder
	emit        func(*avro.Row) error
}

func (s *Source) newScan(ctx context.Context, t *change.Table, wanted []int, filter string, emit func(*avro.Row) error) (*scan, error) {
	def, err := definitionOf(t)
	if err != nil {
		return nil, err
	}
	columns := make([]string, len(t.Columns))
	for i := range columns {
		columns[i] = selected(t, def, i)
		if wanted != nil && !slices.Contains(wanted, i) {
			columns[i] = "NULL"
		}
	}
	q := &scan{def: def, whole: len(def.Paging) == 0 || len(t.Key) == 0, emit: emit, statement: "SELECT " + strings.Join(columns, ", ") + " FROM " + quoteTable(t.Name) + filter}
	q.transcoders, err = s.transcoders(ctx, t, def, fromResult)
	return q, err
}

// run gives more time to a table that is read in one piece: its rows wait for their rank, and for the throttle.
func (q *scan) run(c *conn) error {
	if !q.whole {
		return q.read(c)
	}
	err := c.exec("SET SESSION net_write_timeout = 3600, wait_timeout = 3600")
	if err == nil {
		err = q.read(c)
	}
	if err != nil {
		return err
	}
	return c.exec("SET SESSION " + usualTimeouts)
}

func (q *scan) read(c *conn) error {
	prepared, err := c.Prepare(q.statement)
	if err != nil {
		return err
	}
	const noCursor, once = 0, 1
	execute := binary.LittleEndian.AppendUint32([]byte{proto.COM_STMT_EXECUTE}, prepared.ID)
	reply, err := c.command(append(execute, noCursor, once, 0, 0, 0))
	if err != nil {
		return err
	}
	sizes, err := readFieldSizes(reply)
	if err != nil {
		return err
	}
	if len(sizes) != len(q.transcoders) {
		return reader.ErrChanged
	}
	var out output
	values := make([][]byte, len(sizes))
	for {
		row, err := reply.next()
		if err != nil {
			return err
		}
		if row[0] == proto.EOF_HEADER {
			return prepared.Close()
		}
		if err = splitResult(row[1:], sizes, values); err == nil {
			err = out.transcode(q.transcoders, values)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", reader.ErrChanged, err)
		}
		if err := q.emit(&out.Row); err != nil {
			return err
		}
	}
}

// readFieldSizes reads a result's header. A size of 0 means that each value gives its own.
func readFieldSizes(reply *packets) (sizes []int, err error) {
	if _, err := reply.next(); err != nil { // the count
		return nil, err
	}
	for {
		packet, err := reply.next()
		if err != nil || packet[0] == proto.EOF_HEADER {
			return sizes, err
		}
		var field proto.Field
		if err := field.Parse(packet); err != nil {
			return nil, err
		}
		size := 0
		switch field.Type {
		case proto.MYSQL_TYPE_TINY:
			size = 1
		case proto.MYSQL_TYPE_SHORT, proto.MYSQL_TYPE_YEAR:
			size = 2
		case proto.MYSQL_TYPE_INT24, proto.MYSQL_TYPE_LONG, proto.MYSQL_TYPE_FLOAT:
			size = 4
		case proto.MYSQL_TYPE_LONGLONG, proto.MYSQL_TYPE_DOUBLE:
			size = 8
		}
		sizes = append(sizes, size)
	}
}

func splitResult(data []byte, sizes []int, values [][]byte) error {
	const reservedBits = 2
	nulls := data
	if len(data) < bitmapSize(len(sizes)+reservedBits) {
		return errBadRow
	}
	data = data[bitmapSize(len(sizes)+reservedBits):]
	for i, fixed := range sizes {
		if bit(nulls, i+reservedBits) {
			values[i] = nil
			continue
		}
		size, n := uint64(fixed), 0
		if fixed == 0 {
			if size, n = lengthEncoded(data); n == 0 {
				return errBadRow
			}
		}
		if size > uint64(len(data)-n) {
			return errBadRow
		}
		values[i], data = data[n:n+int(size)], data[n+int(size):]
	}
	return nil
}
