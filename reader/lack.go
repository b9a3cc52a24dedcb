package reader

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"millrace/avro"
	"millrace/change"
)

// The values that partial rows lack are read from the source just before each cut, so that they commit with their changes.
// They may be later than the log. That does no harm, since each later change either has such a value or lacks it again.

const (
	// maxLacks is how many rows of a table may wait for the cut. More are read at once.
	maxLacks = 100_000
	// settleLimit is how long a cut waits for the source's queries to see its rows.
	settleLimit = 2 * time.Second
)

// lacking is a table's account of such rows.
type lacking struct {
	// lacks are by their keys, and unknown counts those that have columns.
	lacks    map[string]change.Lack
	unknown  int
	replaced replaced
	// fetched is how far the source had come when values were last read.
	fetched Point
	// retryLacks is when they may be read after a failure. outdated is a schema that the source was found not to have any more.
	retryLacks time.Time
	outdated   *change.Table
}

// lacksValues reports whether the rows so far may have other values than the source had at this point.
func (c *Capture) lacksValues(t *Table) bool { return t.unknown > 0 || c.at.Before(t.fetched) }

// markLack replaces what a row lacks.
func (c *Capture) markLack(t *Table, key string, lack change.Lack) error {
	c.unmarkLack(t, key)
	if t.owesAll() || len(lack.Columns) == 0 && !lack.Copy { // that backfill will rank later
		return nil
	}
	c.addLack(t, key, lack)
	if len(t.lacks) > maxLacks {
		if err := c.readLacks([]*Table{t}); err != nil {
			return err
		}
	}
	c.limitStale(t)
	return nil
}

func (c *Capture) addLack(t *Table, key string, lack change.Lack) {
	if t.lacks == nil {
		t.lacks = map[string]change.Lack{}
	}
	t.lacks[key] = lack
	t.unknown += min(1, len(lack.Columns))
	c.staleness.bytes += len(key) + staleOverhead
	t.urgent = t.urgent || !c.caughtUp
	c.attend(t)
}

func (c *Capture) unmarkLack(t *Table, key string) {
	if lack, ok := t.lacks[key]; ok {
		delete(t.lacks, key)
		t.unknown -= min(1, len(lack.Columns))
		c.staleness.bytes -= len(key) + staleOverhead
	}
}

// storedLacks are as a cut holds them.
func (t *Table) storedLacks() (lacks []change.Lack) {
	for _, key := range slices.Sorted(maps.Keys(t.lacks)) {
		lack := t.lacks[key]
		lack.Key = []byte(key)
		lacks = append(lacks, lack)
	}
	return lacks
}

// moveLacks gives an altered table what its rows lacked before.
func (c *Capture) moveLacks(t *Table, lacks []change.Lack, origins []change.Origin) {
	for _, lack := range lacks {
		moved := change.Lack{Copy: lack.Copy}
		for i, origin := range origins {
			if slices.Contains(lack.Columns, origin.Column) {
				moved.Columns = append(moved.Columns, i)
			}
		}
		c.addLack(t, string(lack.Key), moved)
	}
}

// readLacks returns only the sink's errors. A table whose rows cannot be read is tried again later.
func (c *Capture) readLacks(tables []*Table) error {
	now := c.opts.Now()
	tables = slices.DeleteFunc(slices.Clone(tables), func(t *Table) bool { return len(t.lacks) == 0 || now.Before(t.retryLacks) })
	if len(tables) == 0 {
		return nil
	}
	brief, cancel := context.WithTimeout(c.commit, settleLimit)
	defer cancel()
	unsettled := c.opts.Source.Settle(brief)
	for _, t := range tables {
		err := unsettled
		if err == nil {
			err = c.readLacksOf(t)
		}
		switch {
		case errors.As(err, new(sinkError)):
			return err
		case errors.Is(err, ErrChanged) && t.outdated != t.schema: // the log has yet to show how
			t.outdated, t.retryLacks = t.schema, now.Add(maxRetryDelay)
			c.reach(func() { t.retryLacks = time.Time{} })
		case errors.Is(err, ErrChanged) && c.midway:
			t.retryLacks = now.Add(maxRetryDelay)
		case err != nil:
			c.fail(t, err)
			t.retryLacks = t.notBefore
		case t.steady():
			t.recovered()
		}
	}
	return nil
}

func (c *Capture) readLacksOf(t *Table) error {
	before := t.fetched
	if t.unknown > 0 {
		t.fetched = farAhead // if the read breaks off, nobody knows how far
	}
	written := c.clock.Sequence
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(t.lacks)), fetchKeys) {
		if err := c.readSomeLacks(t, keys); err != nil {
			if c.clock.Sequence == written {
				t.fetched = before
			}
			return err
		}
	}
	if t.fetched != farAhead {
		return nil
	}
	head, err := c.opts.Source.Head(c.commit)
	if err == nil {
		t.fetched = head.Point
	}
	return err
}

func (c *Capture) readSomeLacks(t *Table, keys []string) (err error) {
	values, unread, wanted := make([]avro.Values, len(keys)), map[string]change.Lack{}, slices.Clone(t.schema.Key)
	whole := false
	for i, key := range keys {
		if values[i], err = avro.Unpack([]byte(key), t.schema.KeyColumns()); err != nil {
			return errors.Join(ErrChanged, err)
		}
		unread[key] = t.lacks[key]
		whole, wanted = whole || unread[key].Copy, append(wanted, unread[key].Columns...)
	}
	wanted = slices.Compact(slices.Sorted(slices.Values(wanted)))
	if whole {
		wanted = nil
	}
	rows := c.Rows(t, change.NoPartition, false)
	copies := rows
	copies.kind.Copies = true
	err = c.opts.Source.Fetch(c.commit, t.schema, values, wanted, func(row *avro.Row) (err error) {
		key := string(c.keyOf(t, row))
		lack := unread[key]
		delete(unread, key)
		if len(lack.Columns) > 0 {
			err = rows.writeFetched(row, lack)
		}
		if lack.Copy && err == nil {
			err = copies.write(change.UpdateInsert, c.clock.Last, row)
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, key := range keys {
		c.unmarkLack(t, key)
		// The log will show where the row has gone, unless a foreign key has taken it by a value that it lacked.
		if len(unread[key].Columns) > 0 && len(t.schema.References) > 0 {
			c.markStale(t, key)
		}
	}
	return nil
}

// writeFetched writes only the values that a row lacked.
func (r *Rows) writeFetched(row *avro.Row, lack change.Lack) error {
	schema := r.table.schema
	values := row.Values(schema.Columns, nil)
	var missing []int
	for i := range values {
		if !slices.Contains(schema.Key, i) && !slices.Contains(lack.Columns, i) {
			values[i], missing = avro.Null(), append(missing, i)
		}
	}
	var fetched avro.Row
	fetched.Set(values, schema.Columns)
	kind := r.kind
	kind.Copied = lack.Copy
	return r.writePartial(kind, change.Fetch, r.capture.clock.Last, &fetched, missing)
}
