package reader_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"sync"

	"millrace/change"
)

// record is a row that the sink was given.
type record struct {
	table               string
	sequence            int64
	id, value           int
	deleted, backfilled bool
}

// cut is what one call of Cut committed.
type cut struct {
	events     []change.Event
	records    []record
	checkpoint change.Checkpoint
}

// fakeSink keeps cuts in memory.
type fakeSink struct {
	// next belongs to capture's goroutine.
	next cut

	mu      sync.Mutex
	cuts    []cut
	schemas []*change.Table
	failure error
}

func decodeRecord(table *change.Table, sequence int64, envelope, payload []byte) record {
	// Each value follows one byte, which is 0 for NULL.
	id, size := binary.Varint(payload[1:])
	value, _ := binary.Varint(payload[min(size+2, len(payload)):])
	deleted := bytes.Contains(envelope, []byte(change.Delete.String()))
	return record{table: table.Name.Table, sequence: sequence, id: int(id), value: int(value), deleted: deleted}
}

type logOutput struct {
	sink  *fakeSink
	table *change.Table
}

func (o logOutput) Append(sequence int64, envelope, payload []byte) error {
	o.sink.next.records = append(o.sink.next.records, decodeRecord(o.table, sequence, envelope, payload))
	return nil
}

type chunkOutput struct {
	sink    *fakeSink
	table   *change.Table
	records []record
}

func (o *chunkOutput) Append(sequence int64, envelope, payload []byte) error {
	r := decodeRecord(o.table, sequence, envelope, payload)
	r.backfilled = true
	o.records = append(o.records, r)
	return nil
}

func (o *chunkOutput) Keep()        { o.sink.next.records = append(o.sink.next.records, o.records...) }
func (o *chunkOutput) Close() error { return nil }
func (o *chunkOutput) Discard()     {}

func (s *fakeSink) Output(t *change.Table, _ change.File) change.Output { return logOutput{s, t} }
func (s *fakeSink) Chunk(t *change.Table) change.Chunk                  { return &chunkOutput{sink: s, table: t} }
func (s *fakeSink) Link(_, _ change.Name)                               {}
func (s *fakeSink) Reach(change.Name)                                   {}
func (s *fakeSink) Rest(context.Context) error                          { return nil }
func (s *fakeSink) Wait() error                                         { return nil }
func (s *fakeSink) Dirty() bool                                         { return len(s.next.events)+len(s.next.records) > 0 }

func (s *fakeSink) Event(e change.Event) error {
	s.next.events = append(s.next.events, e)
	return nil
}

func (s *fakeSink) Holds(name change.Name) bool {
	return slices.ContainsFunc(s.next.records, func(r record) bool { return r.table == name.Table }) ||
		slices.ContainsFunc(s.next.events, func(e change.Event) bool { return e.Table == name })
}

func (s *fakeSink) Cut(_ context.Context, checkpoint change.Checkpoint, schemas []*change.Table) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return s.failure
	}
	s.next.checkpoint = checkpoint
	s.cuts = append(s.cuts, s.next)
	s.next = cut{}
	if schemas != nil {
		s.schemas = schemas
	}
	return nil
}

func (s *fakeSink) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = err
}

func (s *fakeSink) committed() []cut {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.cuts)
}

func (s *fakeSink) checkpoint() change.Checkpoint {
	cuts := s.committed()
	return cuts[len(cuts)-1].checkpoint
}

// pending is a table's entry in the latest checkpoint. It is zero if there is none.
func (s *fakeSink) pending(table string) change.Pending {
	for _, p := range s.checkpoint().Pending {
		if p.Table.Table == table {
			return p
		}
	}
	return change.Pending{}
}

// events returns a table's committed events, in order.
func (s *fakeSink) events(table string) (events []change.Event) {
	for _, c := range s.committed() {
		for _, e := range c.events {
			if e.Table.Table == table {
				events = append(events, e)
			}
		}
	}
	return events
}

// records returns a table's committed rows, by sequence.
func (s *fakeSink) records(table string) (records []record) {
	for _, c := range s.committed() {
		for _, r := range c.records {
			if r.table == table {
				records = append(records, r)
			}
		}
	}
	slices.SortStableFunc(records, func(a, b record) int { return cmp.Compare(a.sequence, b.sequence) })
	return records
}

// replica is what a merger would make of the cuts: the latest finished backfill or truncation, and the logged changes after it.
func (s *fakeSink) replica(table string) contents {
	var begun, base int64
	for _, e := range s.events(table) {
		switch e.Kind {
		case change.BackfillBegun:
			begun = e.Sequence
		case change.BackfillDone:
			base = begun
		case change.Truncated:
			base = e.Sequence
		}
	}
	rows := contents{}
	for _, r := range s.records(table) {
		switch {
		case r.sequence < base || r.backfilled && r.sequence != base:
		case r.deleted:
			delete(rows, r.id)
		default:
			rows[r.id] = r.value
		}
	}
	return rows
}
