package cascade

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/s2"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/state"
)

// Result is what has come to one table.
type Result struct {
	// Resync is why the table must be backfilled, if the changes are not sure.
	Resync string
	// First and Last are the sequences of the changes. They are 0 if there is none.
	First, Last int64

	table *state.Table
	// batches hold the changes, compressed.
	batches [][]byte
	rows    int
	moved   map[int64]avro.Values
}

// add keeps some changes that come after the others, and returns how many bytes they take.
func (r *Result) add(changes []childChange) (size int) {
	columns := r.table.SourceColumns()
	var b row.Batch
	for len(changes) > 0 {
		for b.Reset(len(columns)); len(changes) > 0 && !b.Full(); changes = changes[1:] {
			changes[0].addTo(&b, columns, fmt.Sprint(r.table.Source, " ", r.rows))
			if r.Last = changes[0].cause.sequence; r.rows == 0 {
				r.First = r.Last
			}
			r.rows++
		}
		packed := slices.Clone(s2.Encode(nil, b.AppendRaw(nil)))
		r.batches, size = append(r.batches, packed), size+len(packed)
	}
	return size
}

// Rows returns a function that fills a batch with the next changes, or returns io.EOF.
func (r *Result) Rows() func(*row.Batch) error {
	rest := r.batches
	return func(b *row.Batch) error {
		if len(rest) == 0 {
			return io.EOF
		}
		raw, err := s2.Decode(nil, rest[0])
		if rest = rest[1:]; err == nil {
			b.SetRaw(raw)
		}
		return err
	}
}

func (r *Result) each(visit func(*row.Batch) error) error {
	var b row.Batch
	next := r.Rows()
	for range r.batches {
		if err := next(&b); err != nil {
			return err
		} else if err := visit(&b); err != nil {
			return err
		}
	}
	return nil
}

// addTo appends it to a batch. The seed tells it from the other changes of its cause.
func (d *childChange) addTo(b *row.Batch, columns []change.Column, seed string) {
	var encoded avro.Row
	encoded.Set(d.values, columns)
	encoded.AddTo(b, columns)
	c := d.cause
	sourceType, _, _ := strings.Cut(c.method, "-")
	b.UUID.AddBytes(change.OwnUUID(c.sequence, seed))
	b.ReadTime.AddInt(c.readTime)
	b.SourceTime.AddInt(c.sourceTime)
	b.ReadMethod.AddBytes([]byte(c.method))
	b.SourceType.AddBytes([]byte(sourceType))
	b.LogFile.AddBytes([]byte(c.file))
	b.LogPosition.AddInt(c.position)
	b.ChangeType.AddBytes([]byte(d.op.String()))
	b.Sequence.AddInt(c.sequence)
	if d.op.Deletes() {
		b.Deleted.AddInt(1)
	} else {
		b.Deleted.AddInt(0)
	}
}
