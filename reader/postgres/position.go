package postgres

import (
	"encoding/json"
	"time"

	"github.com/jackc/pglogrepl"

	"millrace/change"
	"millrace/reader"
)

// position is a place in the log, as a cut holds it.
type position struct {
	LSN      uint64 `json:"lsn"`
	Timeline string `json:"timeline"`
	tap
	// Newest is the greatest oid that a table had at the last look. One with a greater one has been made since.
	Newest uint32 `json:"newest_table"`
	// Blind is where the schemas were first described, if the slot began before that.
	Blind uint64 `json:"blind,omitempty"`
	// Unsettled are the latest transactions that queries may not see yet.
	Unsettled []uint32 `json:"unsettled,omitempty"`

	asOf time.Time
}

// tap is how a stream is attached to its database.
type tap struct {
	Slot        string `json:"slot"`
	Publication string `json:"publication"`
	// Owned is true if the stream has named the slot. A publication says itself whose it is.
	Owned         bool   `json:"owned,omitempty"`
	PublicationID uint32 `json:"publication_oid"`
	// InsertsID is that of the publication of inserts, if the slot is younger than that.
	InsertsID uint32 `json:"inserts_oid,omitempty"`
}

// keptUnsettled is about as many as can be committing at once.
const keptUnsettled = 500

// Position implements reader.Log.
func (s *Source) Position() change.Position {
	p := s.position
	if p.Unsettled = s.flight.latest(keptUnsettled); p.Blind <= p.LSN {
		p.Blind = 0
	}
	state, _ := json.Marshal(p) // it always marshals
	text := pglogrepl.LSN(p.LSN).String() + " in the slot " + p.Slot
	return change.Position{Source: s.server.identity, Text: text, AsOf: p.asOf.UTC(), State: state}
}

// positionOf is empty for none, and for another kind of source's.
func positionOf(at change.Position) (p position) {
	if json.Unmarshal(at.State, &p) != nil || p.Slot == "" {
		return position{}
	}
	p.asOf = at.AsOf
	return p
}

// Confirm implements reader.Keeper.
func (s *Source) Confirm(at change.Position) {
	if p, t := positionOf(at), s.tap.Load(); s.capturing.Load() && at.Source == s.server.identity && p.tap == *t && p.Timeline == s.server.timeline {
		s.confirmed.Store(p.LSN)
	}
}

// pointOf has segments of the usual size of the log's files, so that a cut soon lets go of each.
func pointOf(lsn uint64) reader.Point { return reader.Point{Segment: lsn >> 24, Offset: lsn} }
