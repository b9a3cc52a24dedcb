package duckdb

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"unsafe"

	duck "github.com/duckdb/duckdb-go-bindings"

	"millrace/avro"
	"millrace/change"
	"millrace/merger"
)

// Read implements merger.Warehouse.
func (w *Warehouse) Read(ctx context.Context, s merger.Selection, visit func(*avro.Batch) error) error {
	columns := s.Columns()
	var batch avro.Batch
	return w.with(ctx, func(c *conn) error {
		return c.chunks(selectStatement(&s), func(chunk duck.DataChunk) error {
			batch.Reset(len(s.Target.Columns))
			batch.Rows = int(duck.DataChunkGetSize(chunk))
			for i, into := range s.Vectors(&batch) {
				if err := drain(duck.DataChunkGetVector(chunk, duck.IdxT(i)), batch.Rows, columns[i].Type(), into); err != nil {
					return fmt.Errorf("a value of %s %w", columns[i].Name, err)
				}
			}
			return visit(&batch)
		})
	})
}

func selectStatement(s *merger.Selection) string {
	table, conditions := s.Target.Replica, []string{"true"}
	if s.Staged != 0 {
		table, conditions = s.Target.Staging, []string{fmt.Sprintf("%s >= %d", merger.SequenceColumn, s.Staged)}
	} else if s.Target.KeepsDeletes() {
		conditions = []string{"NOT " + merger.DeletedColumn}
	}
	if s.Through != 0 {
		conditions = append(conditions, fmt.Sprintf("%s <= %d", merger.SequenceColumn, s.Through))
	}
	if s.Deletes {
		conditions = append(conditions, merger.ChangeTypeColumn+" = "+quoteText(change.Delete.String()))
	}
	if s.Any != nil {
		alternatives := []string{"false"}
		for _, filter := range s.Any {
			all := []string{"true"}
			for _, among := range filter {
				all = append(all, passes(s.Target.Columns[among.Column], among))
			}
			alternatives = append(alternatives, strings.Join(all, " AND "))
		}
		conditions = append(conditions, "("+strings.Join(alternatives, " OR ")+")")
	}
	// The casts keep drain from reading memory as what it is not, if a table was altered by hand.
	return "SELECT " + list(s.Columns(), ", ", func(c merger.Column) string { return "t." + quoteName(c.Name) + "::" + sqlType(c.Type()) }) +
		" FROM " + quoteTable(table) + " t WHERE " + strings.Join(conditions, " AND ")
}

func passes(c merger.Column, among merger.Among) string {
	values, _ := json.Marshal(among.Values) // strings always marshal
	name := "t." + quoteName(c.Name)
	in := " IN (SELECT " + fromText("v", c.Type()) + " FROM unnest(from_json(" + quoteText(string(values)) + `, '["VARCHAR"]')) u(v))`
	switch among.Match {
	case change.Padded:
		return "rtrim(" + name + ", ' ')" + in
	case change.Caseless:
		return "(lower(" + name + ")" + in + " OR regexp_matches(" + name + ", " + quoteText(merger.Unplain) + "))"
	}
	return name + in
}

// drain is the inverse of fill.
func drain(v duck.Vector, rows int, t change.Type, into *avro.Vector) error {
	var valid []uint64
	if mask := duck.VectorGetValidity(v); mask != nil {
		valid = unsafe.Slice((*uint64)(mask), (rows+63)/64)
	}
	add := adder(v, rows, t, into)
	for r := range rows {
		if valid != nil && valid[r/64]>>(r%64)&1 == 0 {
			into.AddNull()
		} else if err := add(r); err != nil {
			return err
		}
	}
	return nil
}

func adder(v duck.Vector, rows int, t change.Type, into *avro.Vector) func(row int) error {
	const day = 86400_000_000
	switch width := decimalWidth(t); {
	case t.Kind == change.Bool:
		return widen(slots[int8](v, rows), 1, into)
	case t.Kind == change.Int32:
		return widen(slots[int32](v, rows), 1, into)
	case t.Kind == change.Date:
		return widen(slots[int32](v, rows), day, into)
	case t.Kind == change.Float:
		values := slots[int32](v, rows)
		return func(r int) error { into.AddInt(int64(values[r]) & math.MaxUint32); return nil }
	case t.Kind == change.Duration:
		values := slots[interval](v, rows)
		return func(r int) error {
			into.AddInt(values[r].micros + (int64(values[r].days)+30*int64(values[r].months))*day)
			return nil
		}
	case t.Kind == change.Text || t.Kind == change.JSON || t.Kind == change.Bytes:
		values := slots[stringT](v, rows)
		return func(r int) error { into.AddBytes(values[r].bytes()); return nil }
	case t.Kind != change.Decimal:
		return widen(slots[int64](v, rows), 1, into)
	case width <= 4:
		return decimals(slots[int16](v, rows), into)
	case width <= 9:
		return decimals(slots[int32](v, rows), into)
	case width <= 18:
		return decimals(slots[int64](v, rows), into)
	case width <= maxDecimalWidth:
		values := slots[hugeint](v, rows)
		return func(r int) error {
			var b [16]byte
			into.AddBytes(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b[:0], uint64(values[r].upper)), values[r].lower))
			return nil
		}
	}
	values := slots[stringT](v, rows)
	return func(r int) error { return into.AddText(string(values[r].bytes()), t) }
}

func widen[T int8 | int32 | int64](values []T, unit int64, into *avro.Vector) func(int) error {
	return func(r int) error { into.AddInt(int64(values[r]) * unit); return nil }
}

func decimals[T int16 | int32 | int64](values []T, into *avro.Vector) func(int) error {
	return func(r int) error {
		var b [8]byte
		into.AddBytes(binary.BigEndian.AppendUint64(b[:0], uint64(values[r])))
		return nil
	}
}
