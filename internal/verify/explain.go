package verify

import (
	"context"
	"crypto/sha256"
	"fmt"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// Difference is a row that has drifted.
type Difference struct {
	// Key is the whole row, in a table that has none.
	Key []Field `json:"key"`
	// InSource and InReplica count its copies.
	InSource  int `json:"in_source"`
	InReplica int `json:"in_replica"`
	// Columns are those that differ, if both sides have it.
	Columns []Mismatch `json:"columns,omitempty"`
}

// Field is a column's value as a dead letter would give it, cut short if it is long. It is nil for NULL.
type Field struct {
	Column string  `json:"column"`
	Value  *string `json:"value"`
}

// Mismatch is a column's two values, in the form of a Field's.
type Mismatch struct {
	Column  string  `json:"column"`
	Source  *string `json:"source"`
	Replica *string `json:"replica"`
}

// drift is a key that differs for good.
type drift struct {
	key string
	tally
}

// maxText is how many characters of a value are shown.
const maxText = 200

func text(v avro.Value, t change.Type) *string {
	if len(v.Original) > 0 {
		return new(string(v.Original))
	} else if v.IsNull() {
		return nil
	}
	whole := v.Text(t)
	if cut := fmt.Sprintf("%.*s", maxText, whole); cut != whole {
		return new(cut + "…")
	}
	return &whole
}

// explain reads the rows once more from both sides, to name the columns that differ.
func (c *comparison) explain(ctx context.Context, drifts []drift) error {
	h, columns := c.newHasher(), c.schema.KeyColumns()
	if len(c.schema.Key) == 0 {
		for _, i := range h.stored {
			columns = append(columns, c.schema.Columns[i])
		}
	}
	var keys []avro.Values
	// rows holds, by key, what the source and the replica have for each column.
	rows := map[string]*[given][]cell{}
	for _, d := range drifts {
		key, err := avro.Unpack([]byte(d.key), columns)
		if err != nil {
			return err
		}
		difference := Difference{InSource: d.copies[inSource], InReplica: d.copies[inReplica]}
		for i, column := range columns {
			difference.Key = append(difference.Key, Field{column.Name, text(key[i], column.Type)})
		}
		if c.Differences = append(c.Differences, difference); len(c.schema.Key) > 0 && d.copies[inSource] > 0 && d.copies[inReplica] > 0 {
			keys, rows[d.key] = append(keys, key), new([given][]cell)
		}
	}
	if keys == nil || c.whole.VeilsKey(c.veils) { // the source cannot be asked for a hash
		return nil
	}
	keep := func(from side, row *avro.Row) {
		values := h.split(row)
		if both := rows[string(values.Pack(nil, c.schema.Key))]; both != nil {
			both[from] = nil
			for _, i := range h.stored {
				both[from] = append(both[from], cell{sha256.Sum256(values.Pack(nil, []int{i})), text(values[i], c.schema.Columns[i].Type)})
			}
		}
	}
	mask := c.newMask()
	err := c.Source.Fetch(ctx, c.whole, keys, nil, func(row *avro.Row) error { keep(inSource, mask.Apply(row)); return nil })
	if err == nil {
		var encoded avro.Row
		err = c.Stream.Read(ctx, state.Selection{Table: c.target, Any: []warehouse.Filter{c.target.KeyFilter(keys)}, Bare: true}, func(b *row.Batch) error {
			for i := range b.Rows {
				encoded.Load(b, i, c.schema.Columns)
				keep(inReplica, &encoded)
			}
			return nil
		})
	}
	if err != nil {
		c.Note = "the columns that differ could not be read: " + err.Error()
		return ctx.Err()
	}
	for d := range drifts {
		if both := rows[drifts[d].key]; both != nil && both[inSource] != nil && both[inReplica] != nil {
			for n, i := range h.stored {
				if a, b := both[inSource][n], both[inReplica][n]; a.sum != b.sum {
					c.Differences[d].Columns = append(c.Differences[d].Columns, Mismatch{c.schema.Columns[i].Name, a.text, b.text})
				}
			}
		}
	}
	return nil
}

// cell stands for a value, however large.
type cell struct {
	sum  [sha256.Size]byte
	text *string
}
