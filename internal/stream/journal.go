package stream

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"millrace/change"
	"millrace/reader"
)

const (
	journalFile = "events.json"
	// keptEvents is how many of the latest the journal has.
	keptEvents = 300
	// So many resyncs of one table within recurWindow are an alarm.
	recurCount, recurWindow = 3, time.Hour
)

// Event is something that has happened to a table as a whole.
type Event struct {
	change.Name
	Time   time.Time        `json:"time"`
	Kind   change.EventKind `json:"kind"`
	Reason string           `json:"reason,omitempty"`
	// Changes describe what became of its columns and its key.
	Changes []string `json:"changes,omitempty"`
}

// Job is a table's latest backfill.
type Job struct {
	change.Name
	Began  time.Time `json:"began"`
	Ended  time.Time `json:"ended,omitzero"`
	Manual bool      `json:"manual,omitempty"`
	// Resyncs are when its latest resyncs began, back to the last backfill that the operator asked for. Reason is the last one's.
	Resyncs []time.Time `json:"resyncs,omitempty"`
	Reason  string      `json:"reason,omitempty"`
}

// History is what the stream's own cuts have said of its tables. It is only shown, so its loss is no harm.
type History struct {
	Events []Event `json:"events"`
	Jobs   []Job   `json:"jobs"`
}

// Counts are of what this process has committed.
type Counts struct{ Logged, Backfilled, Bytes, Resyncs int64 }

type journal struct {
	mu     sync.Mutex
	events []Event
	jobs   map[change.Name]Job
	counts Counts
	// schemas are those of the latest cut, without the private columns.
	schemas map[change.Name]*change.Table
}

// resume gives the journal the schemas that capture begins with. The cut is nil for a new stream.
func (j *journal) resume(last *change.Cut, schemas []*change.Table) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.schemas = map[change.Name]*change.Table{}
	if last == nil {
		return
	}
	veils := last.Checkpoint.VeilsByTable()
	for _, t := range schemas {
		j.schemas[t.Name], _ = t.Veiled(veils[t.Name])
	}
}

// describe returns the changes of each of a cut's events, and takes note of the new schemas.
func (j *journal) describe(events []change.Event) [][]string {
	changes, next := make([][]string, len(events)), map[change.Name]*change.Table{}
	for i, e := range events {
		before, changed := next[e.Table]
		if e.Kind == change.Altered { // which is its table's first event in the cut, also in a swap of names
			before = j.schemas[cmp.Or(e.From, e.Table)]
		} else if !changed {
			before = j.schemas[e.Table]
		}
		if before != nil && e.Schema != nil {
			changes[i] = change.Diff(before, e.Schema, e.Origins)
		}
		if e.Schema != nil || e.Kind == change.Dropped {
			next[e.Table] = e.Schema
		}
	}
	for name, schema := range next {
		if schema == nil {
			delete(j.schemas, name)
		} else {
			j.schemas[name] = schema
		}
	}
	return changes
}

func (j *journal) load(dir DataDir) {
	var h History
	if data, err := os.ReadFile(dir.Path(journalFile)); err == nil {
		_ = json.Unmarshal(data, &h) // what is damaged is forgotten
	}
	j.events, j.jobs = h.Events, map[change.Name]Job{}
	for _, job := range h.Jobs {
		j.jobs[job.Name] = job
	}
}

func (j *journal) add(dir DataDir, cut *change.Cut) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, f := range cut.Files {
		if j.counts.Bytes += f.Size; f.Backfill {
			j.counts.Backfilled += f.Rows
		} else {
			j.counts.Logged += f.Rows
		}
	}
	changes := j.describe(cut.Events)
	for i, e := range cut.Events {
		j.events = append(j.events, Event{e.Table, cut.Time, e.Kind, e.Reason, changes[i]})
		switch job := j.jobs[e.Table]; e.Kind {
		case change.BackfillBegun:
			next := Job{Name: e.Table, Began: cut.Time, Manual: e.Reason == change.ReasonAsked}
			if !next.Manual && e.Subset == nil && e.Reason != reader.ReasonNew && e.Reason != reader.ReasonCopy {
				j.counts.Resyncs++
				next.Resyncs = slices.Concat(job.Resyncs[max(0, len(job.Resyncs)+1-recurCount):], []time.Time{cut.Time})
				next.Reason = e.Reason
			}
			j.jobs[e.Table] = next
		case change.BackfillDone:
			job.Name, job.Ended = e.Table, cut.Time
			j.jobs[e.Table] = job
		case change.Dropped:
			delete(j.jobs, e.Table)
		}
	}
	if len(cut.Events) > 0 {
		j.events = slices.Clone(j.events[max(0, len(j.events)-keptEvents):])
		_ = writeJSON(dir.Path(journalFile), j.history())
	}
}

// alarms has one for each table that is resynced again and again.
func (j *journal) alarms(now time.Time) map[change.Name]string {
	j.mu.Lock()
	defer j.mu.Unlock()
	alarms := map[change.Name]string{}
	for name, job := range j.jobs {
		if len(job.Resyncs) == recurCount && now.Sub(job.Resyncs[0]) < recurWindow {
			alarms[name] = fmt.Sprintf("it has been resynced %d times or more within an hour, last because %s", recurCount, job.Reason)
		}
	}
	return alarms
}

func (j *journal) history() History {
	return History{append([]Event{}, j.events...), slices.Collect(maps.Values(j.jobs))}
}

// History is the stream's.
func (s *Stream) History() History {
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	return s.journal.history()
}

// Pulse is what can be known of a stream at no cost.
type Pulse struct {
	Counts
	// These are the source's times up to which the log is read, is in cuts, and is merged. Each is zero if it is not known.
	Read, Committed, Merged time.Time
}

// Pulse may be called often.
func (s *Stream) Pulse() Pulse {
	s.journal.mu.Lock()
	p := Pulse{Counts: s.journal.counts}
	s.journal.mu.Unlock()
	v := s.snapshot()
	p.Committed, p.Merged = v.committed.AsOf, v.replicaAsOf()
	if v.progress != nil {
		p.Read = v.progress.Checkpoint.Position.AsOf
		if v.progress.Checkpoint.Clock.Sequence == v.sequence {
			p.Committed = p.Read
		}
	}
	return p
}
