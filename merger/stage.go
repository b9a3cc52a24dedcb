package merger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"millrace/avro"
	"millrace/change"
)

// download tells a file that ends early from a connection that does.
type download struct {
	io.Reader
	sum    uint32
	broken error
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	d.sum = crc32.Update(d.sum, crc32.MakeTable(crc32.Castagnoli), p[:n])
	if err != nil && err != io.EOF {
		d.broken = err
	}
	return n, err
}

// download has read take all of a file, and then checks that against its cut.
func (m *Merger) download(ctx context.Context, f *change.File, read func(io.Reader) error) error {
	object, err := m.Bucket.Open(ctx, f.Name)
	if err != nil {
		return err
	}
	defer object.Close()
	in := &download{Reader: object}
	// Damage to its header can look like anything, so the checksum has the last word.
	if err = read(in); err != nil && ctx.Err() == nil {
		_, _ = io.Copy(io.Discard, in) // a failure is in broken
	}
	if in.broken != nil {
		return fmt.Errorf("read %s: %w", f.Name, in.broken)
	}
	if in.sum != f.CRC32C && ctx.Err() == nil && !errors.Is(err, avro.ErrDamaged) {
		err = fmt.Errorf("%w: it fails its checksum", avro.ErrDamaged)
	}
	return cmp.Or(err, ctx.Err())
}

// stageFile stages a file as a piece. If the file is not as its cut says, the piece is damaged.
func (w *work) stageFile(cut int64, f *change.File, piece string) error {
	opened := false
	err := w.batch.download(w.ctx, f, func(in io.Reader) error {
		opened = true
		return w.stageRecords(cut, f, piece, in)
	})
	if !opened && errors.Is(err, fs.ErrNotExist) {
		w.damaged[piece], err = causeMissing, nil
	} else if errors.Is(err, avro.ErrDamaged) || errors.Is(err, avro.ErrOtherColumns) {
		w.damaged[piece], err = err.Error(), nil
	}
	return err
}

const (
	causeMissing  = "the bucket does not have the file"
	causeNoRecord = "its record is not in the queue's folder"
)

func (w *work) stageRecords(cut int64, f *change.File, piece string, in io.Reader) error {
	r, err := avro.Open(in, f, w.SourceColumns())
	if err != nil {
		return err
	}
	if !slices.Equal(r.Columns, w.SourceColumns()) {
		return avro.ErrOtherColumns
	}
	read := int64(0)
	return w.stage(f, piece, func(b *avro.Batch) error {
		for {
			if err := cmp.Or(w.ctx.Err(), r.Read(b)); err != nil {
				return err
			}
			read += int64(b.Rows)
			if err := w.sift(cut, f, b, read); err != nil || b.Rows > 0 {
				return err
			}
		}
	})
}

// stage stages the rows that next gives, which are some of a file's.
func (w *work) stage(f *change.File, piece string, next func(*avro.Batch) error) error {
	now := strconv.AppendInt(nil, w.batch.Now().Unix(), 10)
	defer func() { w.Last = max(w.Last, f.Last) }()
	return w.tx.Stage(w.Target, piece, func(b *avro.Batch) error {
		if err := next(b); err != nil {
			return err
		}
		w.toHeld(b)
		for range b.Rows {
			b.StagedAt.AddBytes(now)
		}
		if !f.Backfill {
			w.Changes += int64(b.Rows)
		}
		return nil
	})
}

// jsonGrowth is the most bytes that JSON makes of one.
const jsonGrowth = 6

// unfit says why the warehouse would not take a row, if it would not.
func (w *work) unfit(b *avro.Batch, row int) string {
	if cause := w.misfit(b, row); cause != "" {
		return cause
	}
	t, size := w.batch.traits, b.RowSize(row)
	if t.RowBytes > 0 && size > t.RowBytes {
		return overLimit(size, t.RowBytes)
	}
	if t.RowJSON > 0 && size*jsonGrowth > t.RowJSON {
		if size = len(rowRecord(w.Target, b, row, "")); size > t.RowJSON {
			return "as JSON " + overLimit(size, t.RowJSON)
		}
	}
	return ""
}

// mayBeUnfit is false if the warehouse surely takes all of a batch's rows.
func (w *work) mayBeUnfit(b *avro.Batch) bool {
	limit := w.batch.traits.RowBytes
	return w.Kept != nil || limit > 0 && b.Size()*jsonGrowth > limit
}

func overLimit(size, limit int) string {
	return fmt.Sprintf("the row takes %s, and the warehouse's limit is %s", humanize.Bytes(uint64(size)), humanize.Bytes(uint64(limit)))
}

// sift moves the rows that are unfit from a batch to the queue. The batch
// ends with the file's row of that number.
func (w *work) sift(cut int64, f *change.File, b *avro.Batch, last int64) error {
	if !w.mayBeUnfit(b) {
		return nil
	}
	for row := b.Rows - 1; row >= 0; row, last = row-1, last-1 {
		// A delete needs only its key. Left waiting, it would let a replay bring its row back.
		if len(w.Key) > 0 && b.Deleted.Ints[row] != 0 && w.unfit(b, row) != "" {
			for i := range b.Payload {
				if !slices.Contains(w.Key, i) {
					b.Payload[i].Clear(row)
				}
			}
		}
		if cause := w.unfit(b, row); cause != "" {
			if err := w.postRow(cut, f, last, b, row, cause); err != nil {
				return err
			}
			b.Remove(row)
		}
	}
	return nil
}
