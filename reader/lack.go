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
	// asked has the columns that were read for each key, until the log reaches fetched. By then the row may have had another key,
	// so it cannot take those values along. Before unsure, any row may have been read.
	asked  map[string][]int
	unsure Point
	// moved is true if a row lacks values because its key has changed. missed is how far the source had come when such a row had moved on again.
	moved  bool
	missed Point
	// retryLacks is when they may be read after a failure. outdated is a schema that the source was found not to have any more.
	retryLacks time.Time
	outdated   *change.Table
}

// lacksValues reports whether the rows so far may have other values than the source had at this point.
func (c *Capture) lacksValues(t *Table) bool { return t.unknown > 0 || c.at.Before(t.fetched) }

// awaitsMove reports whether a row has NULL in place of a value, until the log shows where it has gone.
func (c *Capture) awaitsMove(t *Table) bool { return c.at.Before(t.missed) }

// lacked returns the columns of a row whose values the replica may not have.
func (t *Table) lacked(key string) []int {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.lacks[key].Columns, t.asked[key]))))
}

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
	if !c.at.Before(t.fetched) || t.asked == nil {
		t.asked = map[string][]int{}
	}
	if t.unknown > 0 {
		t.fetched = farAhead // if the read breaks off, nobody knows how far
	}
	written, missed := c.clock.Sequence, false
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(t.lacks)), fetchKeys) {
		found, err := c.readSomeLacks(t, keys)
		if err != nil {
			if c.clock.Sequence == written {
				t.fetched = before
			}
			return err
		}
		missed = missed || !found
	}
	if t.fetched != farAhead {
		return nil
	}
	head, err := c.opts.Source.Head(c.commit)
	if err != nil {
		return err
	}
	t.fetched = head.Point
	if missed && t.moved {
		t.missed = head.Point
		c.when(t.missed, func() error { return nil }) // a cut may be waiting for it
	}
	if len(t.asked) > maxLacks || len(t.schema.References) > 0 { // a cascade changes keys without logging that
		t.asked, t.unsure = nil, t.fetched
	}
	t.moved = false
	return nil
}

// readSomeLacks reports whether the source still has all the rows that lack values.
func (c *Capture) readSomeLacks(t *Table, keys []string) (found bool, err error) {
	values, unread, wanted := make([]avro.Values, len(keys)), map[string]change.Lack{}, slices.Clone(t.schema.Key)
	whole := false
	for i, key := range keys {
		if values[i], err = avro.Unpack([]byte(key), t.schema.KeyColumns()); err != nil {
			return false, errors.Join(ErrChanged, err)
		}
		unread[key] = t.lacks[key]
		if lacked := t.lacked(key); len(lacked) > 0 {
			t.asked[key] = lacked
		}
		whole, wanted = whole || unread[key].Copy, append(wanted, unread[key].Columns...)
	}
	if t.filter != nil {
		wanted = append(wanted, t.filter.Columns...)
	}
	wanted = slices.Compact(slices.Sorted(slices.Values(wanted)))
	if whole {
		wanted = nil
	}
	rows := c.Rows(t, change.NoPartition, false)
	copies := rows
	copies.kind.Copies = true
	err = c.opts.Source.Fetch(c.commit, t.schema, values, wanted, func(row *avro.Row) (err error) {
		if !t.filter.Passes(row) { // the log will show that it has left
			return nil
		}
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
		return false, err
	}
	found = true
	for _, key := range keys {
		c.unmarkLack(t, key)
		found = found && len(unread[key].Columns) == 0
		// The log will show where the row has gone, unless a foreign key has taken it by a value that it lacked.
		if len(unread[key].Columns) > 0 && len(t.schema.References) > 0 {
			c.markStale(t, key)
		}
	}
	return found, nil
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
