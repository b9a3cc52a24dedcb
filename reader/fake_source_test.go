package reader_test

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"millrace/avro"
	"millrace/change"
	"millrace/reader"
)

// step is something that capture asks of a source. A test can block it or make it fail.
type step struct{ action, table string }

var (
	readLog = step{action: "read the log"}
	// commit is the end of a transaction whose rows the log has delivered.
	commit = step{action: "commit"}
	settle = step{action: "settle"}
	list   = step{action: "list the tables"}
)

func describe(table string) step { return step{"describe", table} }
func fetch(table string) step    { return step{"fetch", table} }
func snapshot(table string) step { return step{"snapshot", table} }

// scanAfter is the read of the chunk that follows a key. The first chunk follows 0.
func scanAfter(table string, id int) step { return step{"scan after " + strconv.Itoa(id), table} }

// contents are a table's values by id.
type contents map[int]int

type fakeTable struct {
	schema *change.Table
	rows   contents
}

// entry is one transaction or statement in the log.
type entry func(context.Context, *reader.Capture) error

// fakeSource is a database server in memory. A point in its log is the number of entries before it.
//
// A blocked query has already read its answer, so the answer can be out of date when it arrives.
type fakeSource struct {
	mu       sync.Mutex
	tables   map[string]*fakeTable
	log      []entry
	blocked  map[step]chan struct{}
	failures map[step]error
	calls    map[step]int

	// grown wakes Follow when the log has a new entry, or is no longer blocked.
	grown chan struct{}
	// delivered is the number of entries that Follow has passed.
	delivered int
}

func newFakeSource() *fakeSource {
	return &fakeSource{
		tables: map[string]*fakeTable{}, blocked: map[step]chan struct{}{}, failures: map[step]error{},
		calls: map[step]int{}, grown: make(chan struct{}, 1),
	}
}

func nameOf(table string) change.Name { return change.Name{Schema: "app", Table: table} }

func (s *fakeSource) wake() {
	select {
	case s.grown <- struct{}{}:
	default:
	}
}

func (s *fakeSource) block(at step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blocked[at] = make(chan struct{})
}

func (s *fakeSource) unblock(at step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.blocked[at])
	delete(s.blocked, at)
	s.wake()
}

// fail makes a step return an error, until it is called again with nil.
func (s *fakeSource) fail(at step, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures[at] = err
}

func (s *fakeSource) callsTo(at step) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[at]
}

// pass counts a step, waits while it is blocked, and returns its failure.
func (s *fakeSource) pass(ctx context.Context, at step) error {
	s.mu.Lock()
	s.calls[at]++
	gate := s.blocked[at]
	s.mu.Unlock()
	if gate != nil {
		select {
		case <-gate:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failures[at]
}

// table returns a copy of a table as it is now. Its schema is nil if there is none.
func (s *fakeSource) table(name string) fakeTable {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tables[name]; t != nil {
		return fakeTable{t.schema, maps.Clone(t.rows)}
	}
	return fakeTable{}
}

func (s *fakeSource) Tables(ctx context.Context) (names []change.Name, _ error) {
	s.mu.Lock()
	for _, table := range slices.Sorted(maps.Keys(s.tables)) {
		names = append(names, nameOf(table))
	}
	s.mu.Unlock()
	if err := s.pass(ctx, list); err != nil {
		return nil, err
	}
	return names, nil
}

func (s *fakeSource) Describe(ctx context.Context, name change.Name) (reader.Description, error) {
	t := s.table(name.Table)
	return reader.Description{Table: t.schema, Rows: int64(len(t.rows))}, s.pass(ctx, describe(name.Table))
}

func (s *fakeSource) Head(context.Context) (reader.Head, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return reader.Head{Point: reader.Point{Offset: uint64(len(s.log))}, Time: time.Now()}, nil
}

func (s *fakeSource) Settle(ctx context.Context) error { return s.pass(ctx, settle) }

// idOf is the key that a bound holds, or 0 for an end of the table.
func idOf(bound change.Bound) int {
	if len(bound) == 0 {
		return 0
	}
	id, _ := strconv.Atoi(string(bound[0]))
	return id
}

func (t fakeTable) idsIn(r change.Range) []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.rows)), func(id int) bool {
		return id <= idOf(r.After) || len(r.Through) > 0 && id > idOf(r.Through)
	})
}

func (t fakeTable) emit(ids []int, emit func(*avro.Row) error) error {
	for _, id := range ids {
		if value, exists := t.rows[id]; exists {
			if err := emit(encodeRow(t.schema, id, value)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *fakeSource) Split(_ context.Context, schema *change.Table, after change.Bound, rows int64) (change.Bound, error) {
	ids := s.table(schema.Name.Table).idsIn(change.Range{After: after})
	if int64(len(ids)) <= rows {
		return nil, nil
	}
	return change.Bound{[]byte(strconv.Itoa(ids[rows-1]))}, nil
}

func (s *fakeSource) Scan(ctx context.Context, schema *change.Table, r change.Range, emit func(*avro.Row) error) error {
	t := s.table(schema.Name.Table)
	if t.schema == nil || !t.schema.SameShape(schema) {
		return reader.ErrChanged
	}
	if err := t.emit(t.idsIn(r), emit); err != nil {
		return err
	}
	return s.pass(ctx, scanAfter(schema.Name.Table, idOf(r.After)))
}

func (s *fakeSource) Fetch(ctx context.Context, schema *change.Table, keys []avro.Values, _ []int, emit func(*avro.Row) error) error {
	t := s.table(schema.Name.Table)
	if err := s.pass(ctx, fetch(schema.Name.Table)); err != nil {
		return err
	}
	var ids []int
	for _, key := range keys {
		id, _ := binary.Varint(key[0].Data[1:])
		ids = append(ids, int(id))
	}
	return t.emit(ids, emit)
}

func (s *fakeSource) Snapshot(ctx context.Context, schema *change.Table, _ *change.Subset, pin *reader.Pin, emit func(*avro.Row) error) error {
	t := s.table(schema.Name.Table)
	head, _ := s.Head(ctx)
	pin.At(head)
	if err := t.emit(t.idsIn(change.Range{}), emit); err != nil {
		return err
	}
	return s.pass(ctx, snapshot(schema.Name.Table))
}

func (s *fakeSource) Position() change.Position {
	text := strconv.Itoa(s.delivered)
	return change.Position{Source: "fake", Text: text, State: []byte(text)}
}

func (s *fakeSource) Follow(ctx context.Context, c *reader.Capture) error {
	for {
		if err := c.Boundary(reader.Point{Offset: uint64(s.delivered)}); err != nil {
			return err
		}
		if next := s.nextEntry(); next != nil {
			if err := next(ctx, c); err != nil {
				return err
			}
			s.delivered++
			continue
		}
		select {
		case <-s.grown:
		case <-c.Wake():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *fakeSource) nextEntry() entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.blocked[readLog] != nil || s.delivered == len(s.log) {
		return nil
	}
	return s.log[s.delivered]
}
