package mysql

import (
	"encoding/binary"

	proto "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/change"
)

// extent says how long a value is in a row image: a fixed size, or whatever a
// prefix of that many bytes says.
type extent struct{ fixed, prefix int }

func (c *column) extent() extent {
	switch c.Type {
	case proto.MYSQL_TYPE_TINY, proto.MYSQL_TYPE_YEAR:
		return extent{fixed: 1}
	case proto.MYSQL_TYPE_SHORT:
		return extent{fixed: 2}
	case proto.MYSQL_TYPE_INT24, proto.MYSQL_TYPE_DATE:
		return extent{fixed: 3}
	case proto.MYSQL_TYPE_LONG:
		return extent{fixed: 4}
	case proto.MYSQL_TYPE_LONGLONG:
		return extent{fixed: 8}
	case proto.MYSQL_TYPE_FLOAT, proto.MYSQL_TYPE_DOUBLE, proto.MYSQL_TYPE_ENUM, proto.MYSQL_TYPE_SET:
		return extent{fixed: c.Meta}
	case proto.MYSQL_TYPE_BIT:
		return extent{fixed: c.Meta>>8 + min(c.Meta&0xff, 1)}
	case proto.MYSQL_TYPE_NEWDECIMAL:
		return extent{fixed: decimalSize(c.Meta>>8, c.Meta&0xff)}
	case proto.MYSQL_TYPE_TIME2:
		return extent{fixed: 3 + (c.Meta+1)/2}
	case proto.MYSQL_TYPE_TIMESTAMP2:
		return extent{fixed: 4 + (c.Meta+1)/2}
	case proto.MYSQL_TYPE_DATETIME2:
		return extent{fixed: 5 + (c.Meta+1)/2}
	case proto.MYSQL_TYPE_STRING, proto.MYSQL_TYPE_VARCHAR:
		return extent{prefix: 1 + min(c.Meta>>8, 1)}
	}
	return extent{prefix: c.Meta}
}

// splitImage finds the values of the whole row image at the start of data, and
// returns what follows it.
func splitImage(data []byte, extents []extent, values [][]byte) ([]byte, error) {
	at := bitmapSize(len(extents))
	if len(data) < at {
		return nil, errBadRow
	}
	values = values[:len(extents)]
	for i, e := range extents {
		if bit(data, i) {
			values[i] = nil
			continue
		}
		size := e.fixed
		if e.prefix != 0 {
			if at += e.prefix; at > len(data) {
				return nil, errBadRow
			}
			size = int(littleEndian(data[at-e.prefix : at]))
		}
		if at+size > len(data) {
			return nil, errBadRow
		}
		values[i], at = data[at:at+size], at+size
	}
	return data[at:], nil
}

func bitmapSize(bits int) int { return (bits + 7) / 8 }

func bit(bitmap []byte, i int) bool { return bitmap[i>>3]>>(i&7)&1 != 0 }

func allSet(bitmap []byte, bits int) bool {
	for _, b := range bitmap[:bits/8] {
		if b != 0xff {
			return false
		}
	}
	return bits%8 == 0 || ^bitmap[bits/8]<<(8-bits%8) == 0
}

// enforcement is what the source did about foreign keys in an event's statement.
type enforcement uint8

const (
	unlogged  enforcement = iota // it carried them out, and the log does not show how
	logged                       // as MySQL does from 9.6 on
	unchecked                    // it did not
)

// rowsEvent is the header of an event that holds row images.
type rowsEvent struct {
	op change.Op // Insert, UpdateInsert or Delete
	// partition holds the row after the change, and source before it.
	partition, source int
	columns           int
	// whole is false if an image leaves out columns, or holds edits to JSON.
	whole, edits bool
	// present has a bit for each column, of the first image of a row and of the second.
	present     [2][]byte
	foreignKeys enforcement
	images      []byte
}

// rowsKind says how to read each type of event that holds row images.
func rowsKind(t replication.EventType) (op change.Op, extra, compressed, ok bool) {
	ops := [...]change.Op{change.Insert, change.UpdateInsert, change.Delete}
	switch {
	case replication.WRITE_ROWS_EVENTv2 <= t && t <= replication.DELETE_ROWS_EVENTv2:
		return ops[t-replication.WRITE_ROWS_EVENTv2], true, false, true
	case replication.WRITE_ROWS_EVENTv1 <= t && t <= replication.DELETE_ROWS_EVENTv1:
		return ops[t-replication.WRITE_ROWS_EVENTv1], false, false, true
	case replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1 <= t && t <= replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1:
		return ops[t-replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1], false, true, true
	}
	return change.UpdateInsert, true, false, t == replication.PARTIAL_UPDATE_ROWS_EVENT
}

// tableIDSize is the length of the id that begins a table map or a rows event.
const tableIDSize = 6

func parseRows(t replication.EventType, body []byte) (e rowsEvent, err error) {
	const partitionInfo = 1
	op, extra, compressed, _ := rowsKind(t)
	if len(body) < tableIDSize+4 {
		return e, errBadRow
	}
	e = rowsEvent{op: op, partition: change.NoPartition, whole: t != replication.PARTIAL_UPDATE_ROWS_EVENT}
	// The rows that a logged cascade changes have both flags.
	if e.edits = !e.whole; body[tableIDSize]&replication.USE_SQL_FOREIGN_KEY_F != 0 {
		e.foreignKeys = logged
	} else if body[tableIDSize]&replication.NO_FOREIGN_KEY_CHECKS_F != 0 {
		e.foreignKeys = unchecked
	}
	body = body[tableIDSize+2:]
	var info []byte
	if extra {
		size := int(binary.LittleEndian.Uint16(body))
		if size < 2 || size > len(body) {
			return e, errBadRow
		}
		info, body = body[2:size], body[size:]
	}
	if len(info) >= 3 && info[0] == partitionInfo {
		e.partition = int(binary.LittleEndian.Uint16(info[1:]))
	}
	if e.source = e.partition; len(info) >= 5 && info[0] == partitionInfo {
		e.source = int(binary.LittleEndian.Uint16(info[3:]))
	}

	columns, n := lengthEncoded(body)
	if n == 0 || columns > 8*uint64(len(body)) {
		return e, errBadRow
	}
	e.columns, body = int(columns), body[n:]
	bitmaps := 1
	if op == change.UpdateInsert {
		bitmaps = 2
	}
	for image := range bitmaps {
		if len(body) < bitmapSize(e.columns) {
			return e, errBadRow
		}
		e.whole = e.whole && allSet(body, e.columns)
		e.present[image], body = body[:bitmapSize(e.columns)], body[bitmapSize(e.columns):]
	}
	if e.images = body; compressed {
		e.images, err = proto.DecompressMariadbData(body)
	}
	return e, err
}
