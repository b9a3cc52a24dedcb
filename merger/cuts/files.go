package cuts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/deadletter"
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

// ErrMissing means that the bucket does not have a file.
var ErrMissing = errors.New(deadletter.CauseMissing)

// Unreadable reports whether an error is about a file itself, and not about the bucket or the reader.
func Unreadable(err error) bool {
	return errors.Is(err, ErrMissing) || errors.Is(err, avro.ErrDamaged) || errors.Is(err, avro.ErrOtherColumns)
}

// Download has read take all of an object. Unless the file is Datastream's and has no sequences, it is then checked against its cut.
func (s Store) Download(ctx context.Context, f *change.File, read func(io.Reader) error) error {
	object, err := s.Bucket.Open(ctx, f.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return ErrMissing
	} else if err != nil {
		return err
	}
	defer object.Close()
	in, checked := &download{Reader: object}, f.Last > 0
	err = read(in)
	if err != nil && ctx.Err() == nil && checked { // damage to its header can look like anything, so the checksum has the last word
		_, _ = io.Copy(io.Discard, in) // a failure is in broken
	}
	if in.broken != nil {
		return fmt.Errorf("read %s: %w", f.Name, in.broken)
	}
	if checked && in.sum != f.CRC32C && ctx.Err() == nil && !errors.Is(err, avro.ErrDamaged) {
		err = fmt.Errorf("%w: it fails its checksum", avro.ErrDamaged)
	}
	return cmp.Or(err, ctx.Err())
}

// Open gives use a reader of a cut's file. If columns are given, the file must have those.
func (s Store) Open(ctx context.Context, f *change.File, columns []change.Column, use func(*avro.Reader) error) error {
	return s.Download(ctx, f, func(in io.Reader) error {
		r, err := avro.Open(in, f, columns)
		if err != nil {
			return err
		} else if columns != nil && !slices.Equal(r.Columns, columns) {
			return avro.ErrOtherColumns
		}
		return use(r)
	})
}

// Scan visits the rows of a cut's file, and tells their columns.
func (s Store) Scan(ctx context.Context, f *change.File, columns []change.Column, visit func(*row.Batch, []change.Column) error) error {
	return s.Open(ctx, f, columns, func(r *avro.Reader) error {
		var rows row.Batch
		for {
			if err := cmp.Or(ctx.Err(), r.Read(&rows)); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if err := visit(&rows, r.Columns); err != nil {
				return err
			}
		}
	})
}
