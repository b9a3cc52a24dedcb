package state

import (
	"time"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/merger/schema"
)

// Job is what one batch is to do. A batch that takes several commits stores it first, so that whoever finds it can finish the same batch.
type Job struct {
	// To merge cuts: Through is the last. SkipsGap is true if that is the first after some that are lost.
	Through  int64 `json:"through,omitempty"`
	SkipsGap bool  `json:"leap,omitempty"`
	// To merge Datastream's files. Backlog is true if others are waiting, so that no table gets its first replica yet.
	Files   []bucket.Object `json:"files,omitempty"`
	Backlog bool            `json:"backlog,omitempty"`
	// To give those tables their replicas, once no file is waiting.
	Reveal bool `json:"reveal,omitempty"`
	// To let stopped tables take part. If ResumesAfter is set no others do, and the cuts are those after it.
	Resume       []change.Name `json:"resume,omitempty"`
	ResumesAfter *int64        `json:"resumes_after,omitempty"`
	// To replay and discard dead letters, by their ids.
	Replay  []string `json:"try,omitempty"`
	Discard []string `json:"discard,omitempty"`
	// To expire staging up to a sequence, and up to a round.
	Expire      int64 `json:"expire,omitempty"`
	ExpireRound int64 `json:"clear,omitempty"`
	// To let go of tables that the source no longer has.
	Release []change.Name `json:"release,omitempty"`
	// To give merged tables the mode history.
	BeginHistory []change.Name `json:"begin_history,omitempty"`
	// To erase the past values of tables' columns that the settings now keep private.
	Forget []change.Name `json:"forget,omitempty"`
	// To make merged tables members of combined ones.
	Join []Joining `json:"join,omitempty"`
	// To forget the backfills that were replaced by then, and to remove them from staging unless that keeps all.
	Sweep        time.Time `json:"sweep,omitzero"`
	SweepStaging bool      `json:"sweep_staging,omitempty"`
	// To apply the cascades that backfills have missed.
	ReplayCascades bool `json:"redo,omitempty"`
	// To load a part of staging from its files again.
	Reload *Span `json:"reload,omitempty"`

	// Groups are the tables of each commit.
	Groups [][]change.Name `json:"groups,omitempty"`
}

// Joining is a table that gives up its own replica and staging, and is backfilled into a combined one.
type Joining struct {
	Table change.Name `json:"table"`
	Into  change.Name `json:"into"`
}

// Span is the staged rows of one table in a range of sequences: one backfill, or logged changes with no event between them.
type Span struct {
	Table   change.Name `json:"table"`
	From    int64       `json:"from"`
	Through int64       `json:"through"`
	// FirstCut and LastCut enclose its files.
	FirstCut int64 `json:"first_cut"`
	LastCut  int64 `json:"last_cut"`
	// Columns are those of its files, with the names and types that staging has for them now. Staged is all of staging's then.
	Columns []schema.Column `json:"columns"`
	Staged  []schema.Column `json:"staged"`
	// Cascades is true if staging may also have rows in the range that the merger has made: for cascades, and for partial rows that move.
	Cascades bool `json:"cascades,omitempty"`
}

// Mark says that everything up to a cut, a sequence and a round was merged by a time.
// Age counts from the merge, so a backlog never expires.
type Mark struct {
	Time     time.Time `json:"time,omitzero"`
	Cut      int64     `json:"cut"`
	Sequence int64     `json:"sequence"`
	Round    int64     `json:"round,omitempty"`
}

// Pace is when the daily budget allows another batch.
type Pace struct {
	NotBefore time.Time `json:"not_before,omitzero"`
	// Reckoned is what the clock said when that was worked out.
	Reckoned time.Time `json:"reckoned,omitzero"`
}

// Allowed is NotBefore by a clock that may have been set back since, which must not lengthen the wait.
func (p Pace) Allowed(now time.Time) time.Time {
	if now.Before(p.Reckoned) {
		return now.Add(p.NotBefore.Sub(p.Reckoned))
	}
	return p.NotBefore
}
