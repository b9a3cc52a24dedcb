package duckdb

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"unsafe"

	duck "github.com/duckdb/duckdb-go-bindings"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// Scan implements warehouse.Warehouse.
func (w *Warehouse) Scan(ctx context.Context, q warehouse.Query, visit func(*row.Batch) error) error {
	columns := q.Selected()
	// The casts keep drain from reading memory as what it is not, if a table was altered by hand.
	query := sqlplan.Select(dialect{}, &q, func(c warehouse.Column) string { return "t." + quoteName(c.Name) + "::" + sqlType(c.Type) }, passes)
	var batch row.Batch
	return w.with(ctx, func(c *conn) error {
		return c.chunks(query, func(chunk duck.DataChunk) error {
			batch.Reset(len(q.Columns))
			batch.Rows = int(duck.DataChunkGetSize(chunk))
			for i, into := range q.Vectors(&batch) {
				if err := drain(duck.DataChunkGetVector(chunk, duck.IdxT(i)), batch.Rows, columns[i].Type, into); err != nil {
					return fmt.Errorf("a value of %s %w", columns[i].Name, err)
				}
			}
			return visit(&batch)
		})
	})
}

// describe gives a table's columns, without the metadata.
func (w *Warehouse) describe(ctx context.Context, name change.Name) (columns []change.Column, err error) {
	err = w.with(ctx, func(c *conn) error {
		return c.each("SELECT column_name, column_type FROM (DESCRIBE "+quoteTable(name)+")", func(values [][]byte) error {
			if warehouse.MetadataIndex(string(values[0])) < 0 {
				columns = append(columns, change.Column{Name: string(values[0]), Type: parseType(string(values[1]))})
			}
			return nil
		})
	})
	return columns, err
}

func passes(c warehouse.Column, among warehouse.Among) string {
	values, _ := json.Marshal(among.Values) // strings always marshal
	name := "t." + quoteName(c.Name)
	in := " IN (SELECT " + fromText("v", c.Type) + " FROM unnest(from_json(" + quoteText(string(values)) + `, '["VARCHAR"]')) u(v))`
	switch among.Match {
	case change.Padded:
		return "rtrim(" + name + ", ' ')" + in
	case change.Caseless:
		return "(lower(" + name + ")" + in + " OR regexp_matches(" + name + ", " + quoteText(warehouse.Incomparable) + "))"
	}
	return name + in
}

// drain is the inverse of fill.
func drain(v duck.Vector, rows int, t change.Type, into *row.Vector) error {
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

func adder(v duck.Vector, rows int, t change.Type, into *row.Vector) func(row int) error {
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

func widen[T int8 | int32 | int64](values []T, unit int64, into *row.Vector) func(int) error {
	return func(r int) error { into.AddInt(int64(values[r]) * unit); return nil }
}

func decimals[T int16 | int32 | int64](values []T, into *row.Vector) func(int) error {
	return func(r int) error {
		var b [8]byte
		into.AddBytes(binary.BigEndian.AppendUint64(b[:0], uint64(values[r])))
		return nil
	}
}
