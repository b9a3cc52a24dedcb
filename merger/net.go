package merger

import (
	"context"
	"errors"
	"hash/maphash"
	"io"

	"millrace/change/row"
	"millrace/merger/cuts"
	"millrace/merger/deadletter"
	"millrace/merger/plan"
)

// When staging keeps nothing, a warehouse needs only each key's last change. One pass over a table's files finds those, and the load leaves out the others.

// netEffect has, for each load, whether each of its rows is the last of its key.
type netEffect map[*plan.Part][]bool

// lastChange is where the last change of a key is, so far.
type lastChange struct {
	sequence  int64
	load, row int32
}

func (a *attempt) findNetEffect(ctx context.Context, r *plan.Result) (netEffect, error) {
	var rows int64
	for _, l := range r.Loads {
		rows += l.Part.File.Rows
	}
	last, isLast := make(map[[2]uint64]lastChange, rows/2), make([][]bool, len(r.Loads))
	seeds := [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()} // with 128 bits, no two keys have one hash
	var b row.Batch
	var key []byte
	take := func(load int) {
		layout := &r.Loads[load].Layout
		layout.ToPinned(&b)
		for at := range b.Rows {
			key = key[:0]
			for _, i := range layout.Key {
				key = b.Payload[i].AppendKey(key, at, layout.Columns[i].Type())
			}
			hash := [2]uint64{maphash.Bytes(seeds[0], key), maphash.Bytes(seeds[1], key)}
			earlier, seen := last[hash]
			later := !seen || earlier.sequence <= b.Sequence.Ints[at]
			if later && seen {
				isLast[earlier.load][earlier.row] = false
			}
			if later {
				last[hash] = lastChange{b.Sequence.Ints[at], int32(load), int32(len(isLast[load]))}
			}
			isLast[load] = append(isLast[load], later)
		}
	}
	net := netEffect{}
	for i := range r.Loads {
		l := &load{layout: &r.Loads[i].Layout, post: func(deadletter.Letter, *row.Batch, int) error { return errNeedsStaging }}
		l.stage = func(next func(*row.Batch) error) error {
			for {
				if err := next(&b); errors.Is(err, io.EOF) {
					return nil
				} else if err != nil {
					return err
				}
				take(i)
			}
		}
		part := r.Loads[i].Part
		if err := a.sources[part](ctx, l); cuts.Unreadable(err) {
			a.damaged[part.Name] = err.Error()
		} else if err != nil {
			return nil, err
		}
		net[part] = isLast[i]
	}
	if len(a.damaged) > 0 {
		return nil, a.damaged
	}
	return net, nil
}

// onlyLast gives the rows of a load that are the last of their keys.
func onlyLast(isLast []bool, next func(*row.Batch) error) func(*row.Batch) error {
	return func(b *row.Batch) error {
		for {
			if err := next(b); err != nil {
				return err
			} else if b.Rows > len(isLast) {
				return errors.New("a file has changed while it was read")
			}
			rows := b.Rows
			b.Keep(isLast[:rows])
			if isLast = isLast[rows:]; b.Rows > 0 {
				return nil
			}
		}
	}
}
