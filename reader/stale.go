package reader

import (
	"errors"
	"maps"
	"math"
	"slices"

	"millrace/avro"
	"millrace/change"
)

// A row is stale if the log says that it changed and not what to, or if it was
// found to differ. It is read from the source by its key, and written as an update
// or a delete. That happens on the capture's own goroutine, so no logged change
// comes between the read and its place in the order. The row stays stale unless
// all that the log had delivered of it had settled before the read.

const (
	// maxStale bounds the memory of all stale keys. A table with more is resynced.
	maxStale      = 32 << 20
	staleOverhead = 48
	// fetchKeys is how many rows one query asks for, and refreshKeys how many are read before the log goes on.
	fetchKeys   = 1000
	refreshKeys = 50 * fetchKeys
)

// farAhead is a point that the log never reaches.
var farAhead = Point{Segment: math.MaxUint64}

// staleness is the capture's account of stale rows.
type staleness struct {
	bytes int
	// round counts the times that settling began. Each stale key holds the last in which it changed.
	round    int64
	settling bool
	// caughtUp is the round in which the capture caught up.
	caughtUp int64

	values avro.Values
	key    []byte
}

// keyOf is good until the next call.
func (c *Capture) keyOf(t *Table, row *avro.Row) []byte {
	s := &c.staleness
	s.values = row.Values(t.schema.Columns, s.values)
	s.key = s.values.Pack(s.key[:0], t.schema.Key)
	return s.key
}

// Stale says that a row has changed, or may have. Only its key need be right.
func (r *Rows) Stale(row *avro.Row) {
	r.capture.midway = true
	r.capture.markStale(r.table, string(r.capture.keyOf(r.table, row)))
}

func (c *Capture) markStale(t *Table, key string) {
	if t.owesAll() { // that backfill will rank later
		return
	}
	s := &c.staleness
	if t.stale == nil {
		t.stale = map[string]int64{}
	}
	if _, ok := t.stale[key]; !ok {
		s.bytes += len(key) + staleOverhead
	}
	t.stale[key], t.urgent = s.round, t.urgent || !c.caughtUp
	c.attend(t)
	c.limitStale(t)
}

func (c *Capture) limitStale(t *Table) {
	if c.staleness.bytes > maxStale {
		c.dropStale(t)
		c.Resync(t.name, "too many of its rows need to be read again to do that one by one")
	}
}

// Reach says that the current transaction may change a table through a foreign key, and that the merger is to do the same.
func (c *Capture) Reach(t *Table) {
	t.reached = c.staleness.round + 1
	t.disturb()
	c.link(t)
	c.opts.Sink.Reach(t.name)
}

func (c *Capture) unmarkStale(t *Table, key []byte) {
	if _, ok := t.stale[string(key)]; ok {
		delete(t.stale, string(key))
		c.staleness.bytes -= len(key) + staleOverhead
	}
}

func (c *Capture) dropStale(t *Table) {
	for key := range t.stale {
		c.staleness.bytes -= len(key) + staleOverhead
	}
	t.stale = nil
	for key := range t.lacks {
		c.unmarkLack(t, key)
	}
}

func (t *Table) staleKeys() (keys [][]byte) {
	for _, key := range slices.Sorted(maps.Keys(t.stale)) {
		keys = append(keys, []byte(key))
	}
	return keys
}

// blurred reports whether a table's rows so far are not those of one point of the log.
func (c *Capture) blurred(t *Table) bool { return len(t.stale) > 0 || c.at.Before(t.ahead) }

// refresh arranges for the rows that are stale now to be read. It waits for the
// log to catch up, where a table has the schema that the source has.
func (c *Capture) refresh() {
	s, now := &c.staleness, c.opts.Now()
	due := func(t *Table) bool { return (len(t.stale) > 0 || t.ahead == farAhead) && !now.Before(t.retryStale) }
	if s.settling || !slices.ContainsFunc(c.pending, due) {
		return
	}
	settled := s.round
	s.settling, s.round = true, s.round+1
	c.tasks.Go(func() {
		head, err := c.settledHead()
		c.post(func() error {
			c.when(head.Point, func() error {
				s.settling = false
				for _, t := range slices.Clone(c.pending) {
					if !due(t) {
						continue
					}
					failure := err
					if failure == nil {
						failure = c.fetch(t, settled)
					}
					if errors.As(failure, new(sinkError)) {
						return failure
					} else if failure != nil {
						c.fail(t, failure)
						t.retryStale = t.notBefore
					}
				}
				return nil
			})
			return nil
		})
	})
}

// fetch reads the rows of a table that went stale up to a round. One that has
// changed since is read too, or a busy row might never be, but it stays stale.
func (c *Capture) fetch(t *Table, settled int64) error {
	keys := make([]string, 0, min(len(t.stale), refreshKeys))
	for key := range t.stale {
		if keys = append(keys, key); len(keys) == refreshKeys {
			break
		}
	}
	slices.Sort(keys)
	t.ahead = farAhead // if the read breaks off, nobody knows how far
	for some := range slices.Chunk(keys, fetchKeys) {
		if err := c.fetchSome(t, some, settled); err != nil {
			return err
		}
	}
	head, err := c.opts.Source.Head(c.ctx)
	if err != nil {
		return err
	}
	if t.ahead = head.Point; t.steady() {
		t.recovered()
		t.urgent = t.urgent && (!c.caughtUp || settled < c.staleness.caughtUp || len(keys) == refreshKeys)
	}
	c.when(t.ahead, func() error { return nil }) // a cut may be waiting for it
	return nil
}

func (c *Capture) fetchSome(t *Table, keys []string, settled int64) (err error) {
	missing, values, columns := map[string]avro.Values{}, make([]avro.Values, len(keys)), t.schema.KeyColumns()
	for i, key := range keys {
		if values[i], err = avro.Unpack([]byte(key), columns); err != nil {
			return errors.Join(ErrChanged, err)
		}
		missing[key] = values[i]
	}
	rows := c.Rows(t, change.NoPartition, false)
	err = c.opts.Source.Fetch(c.ctx, t.schema, values, nil, func(row *avro.Row) error {
		key := c.keyOf(t, row)
		if values, asked := missing[string(key)]; !asked || !t.filter.Passes(row) { // the source's collation may take it for one that was asked for
			return nil
		} else if values == nil {
			c.Resync(t.name, "two of its rows have the same logical key")
		}
		missing[string(key)] = nil
		return rows.write(change.UpdateInsert, c.clock.Last, row)
	})
	for _, key := range keys {
		if err != nil || t.stale[key] > settled || t.reached > settled+1 {
			continue
		}
		if values := missing[key]; values != nil {
			err = rows.write(change.Delete, c.clock.Last, keyOnly(t.schema, values))
		}
		c.unmarkStale(t, []byte(key))
	}
	return err
}

// keyOnly is a row that is NULL but for its key.
func keyOnly(schema *change.Table, key avro.Values) *avro.Row {
	values := slices.Repeat(avro.Values{avro.Null()}, len(schema.Columns))
	for i, at := range schema.Key {
		values[at] = key[i]
	}
	row := new(avro.Row)
	row.Set(values, schema.Columns)
	return row
}
