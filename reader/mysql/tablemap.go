package mysql

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	proto "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/change"
)

// tableMap is the log's own account of a table, which precedes its rows.
type tableMap struct {
	// whole is the event, and body its part after the header.
	whole, body []byte
	name        change.Name
	event       *replication.TableMapEvent // nil if it could not be parsed
	// referred is true if a statement with this map may cascade to a table that the account cannot see.
	referred bool
	// marked is a copy in which that is true.
	marked *tableMap
	// checked is the schema that it was last found to match.
	checked *change.Table
}

// parseTableMap reads a table map, given the format event of its log file.
func (v *server) parseTableMap(format, event []byte) (*tableMap, error) {
	event = slices.Clone(event)
	if len(event) < replication.EventHeaderSize {
		return nil, errBadEvent
	}
	m := &tableMap{whole: event, body: event[replication.EventHeaderSize:]}
	names := m.body[min(len(m.body), tableIDSize+3):]
	schema, names := cString(names)
	if len(names) == 0 {
		return nil, errors.New("a table map names no table")
	}
	table, _ := cString(names[1:])
	m.name = v.name(schema, table)
	m.referred = !v.mariaDB && m.body[tableIDSize]&referredFlag != 0

	// The checksum is gone from the event, so the parser is told of none.
	format = slices.Clone(format)
	format[len(format)-replication.BinlogChecksumLength-1] = byte(replication.BINLOG_CHECKSUM_ALG_OFF)
	binary.LittleEndian.PutUint32(event[sizeOffset:], uint32(len(event)))
	parser := replication.NewBinlogParser()
	if v.mariaDB {
		parser.SetFlavor(proto.MariaDBFlavor)
	}
	if _, err := parser.Parse(format); err != nil {
		return nil, fmt.Errorf("read the log's format: %w", err)
	}
	if parsed, err := parser.Parse(event); err == nil {
		m.event, _ = parsed.Event.(*replication.TableMapEvent)
	}
	return m, nil
}

// hashSize is the length of one of MariaDB's hidden columns.
const hashSize = 8

// check compares all that a table map says with a schema.
func (v *server) check(m *replication.TableMapEvent, t *change.Table, def *definition) error {
	if m == nil {
		return errors.New("its table map cannot be read")
	}
	if columns := len(def.Columns) + def.hiddenColumns(); def.Places == nil && len(m.ColumnType) != columns || len(m.ColumnType) <= def.place(len(def.Columns)-1) {
		return fmt.Errorf("the log has %d columns for it, and its schema has %d", len(m.ColumnType), columns)
	}
	collations, names := m.CollationMap(), m.ColumnNameString()
	for column, c := range def.Columns {
		i := def.place(column)
		code, meta := loggedType(m.ColumnType[i], int(m.ColumnMeta[i]))
		same := code == c.Type && meta == c.Meta
		if charset := v.charsetAt(collations[i]); charset != "" && c.Labels == nil && c.Plugin == "" {
			same = same && (charset == c.Charset || charset == "binary" && c.Charset == "")
		}
		if _, nullable := m.Nullable(i); nullable && !c.Nullable { // a key could have come to hold NULL
			same = false
		}
		if len(names) == len(m.ColumnType) {
			same = same && strings.EqualFold(names[i], t.Columns[column].Name)
		}
		if !same {
			return fmt.Errorf("the log and its schema differ on column %s", t.Columns[column].Name)
		}
	}
	// Servers differ on whether YEAR has a place among the signs.
	if len(m.SignednessBitmap) > 0 && def.Places == nil && !sameSigns(m.SignednessBitmap, def, true) && !sameSigns(m.SignednessBitmap, def, false) {
		return errors.New("the log and its schema differ on which columns are unsigned")
	}
	return nil
}

// loggedType undoes the packing of CHAR, ENUM and SET into one type.
func loggedType(code byte, meta int) (byte, int) {
	if code != proto.MYSQL_TYPE_STRING {
		return code, meta
	}
	const lengthBits = 0x30 // a long CHAR's two high bits, inverted
	return byte(meta>>8 | lengthBits), meta&0xff | (^meta>>8&lengthBits)<<4
}

func sameSigns(bitmap []byte, def *definition, withYear bool) bool {
	n := 0
	for _, c := range def.Columns {
		switch c.Type {
		case proto.MYSQL_TYPE_TINY, proto.MYSQL_TYPE_SHORT, proto.MYSQL_TYPE_INT24, proto.MYSQL_TYPE_LONG,
			proto.MYSQL_TYPE_LONGLONG, proto.MYSQL_TYPE_FLOAT, proto.MYSQL_TYPE_DOUBLE, proto.MYSQL_TYPE_NEWDECIMAL:
			if n/8 >= len(bitmap) || bitmap[n/8]<<(n%8)&0x80 != 0 != c.Unsigned {
				return false
			}
			n++
		case proto.MYSQL_TYPE_YEAR:
			if withYear {
				n++
			}
		}
	}
	return true
}
