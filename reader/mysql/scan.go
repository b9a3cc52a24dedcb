package mysql

import (
	"context"
	"encoding/binary"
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
	return s.holding(ctx, probeRead(t.Name, q.def), func(c *conn) error {
		if err := c.exec("START TRANSACTION"); err != nil {
			return err
		}
		if err := s.unchanged(c, t, q.def); err != nil {
			return err
		}
		if err := q.run(c); err != nil {
			return s.readError(err, t.Name)
		}
		return c.exec("COMMIT")
	})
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
