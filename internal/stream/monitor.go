package stream

import (
	"sync"
	"time"

	"millrace/change"
	"millrace/internal/lease"
	"millrace/reader"
)

// monitor gathers what the jobs of a running stream report.
type monitor struct {
	mu       sync.Mutex
	progress *reader.Progress
	cut      int64
	// committed is the position of the latest cut that capture knows of.
	committed change.Position
	sequence  int64 // of that cut
	standby   bool
	// running is true during a run, and started from when that is under way or retrying.
	running, started bool
	trouble          map[string]trouble // by job
	// wait is what capture waits for before it can follow the log.
	wait string
	// backfilled is where the backfills were at the latest report, and advanced is when that last changed.
	backfilled backfilled
	advanced   time.Time
	// asOf is the latest time at which the replica was known to lack nothing.
	asOf time.Time
}

// trouble is why a job is being tried again. Its error is nil if it is not.
type trouble struct {
	err error
	// failed is true if it needs the operator.
	failed bool
	since  time.Time
}

func (t trouble) String() string {
	if t.err == nil {
		return ""
	}
	return t.err.Error()
}

// backfilled counts the backfills that run or are owed, and their rows.
type backfilled struct{ tables, rows int64 }

func (s *Stream) setProgress(p reader.Progress) {
	m := &s.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	var now backfilled
	for _, t := range p.Checkpoint.Pending {
		if t.Backfill != nil {
			now.tables, now.rows = now.tables+1, now.rows+t.Backfill.Rows
		} else if t.Owed != "" {
			now.tables++
		}
	}
	if now != m.backfilled || m.progress == nil {
		m.backfilled, m.advanced = now, s.Now()
	}
	m.progress = &p
	if s.merger == nil {
		return
	}
	if l := s.merger.Ledger(); l != nil && l.Sequence == p.Checkpoint.Clock.Sequence {
		m.asOf = p.Checkpoint.Position.AsOf
	}
}

func (m *monitor) setCut(cut *change.Cut) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cut, m.committed, m.sequence = cut.Number, cut.Checkpoint.Position, cut.Checkpoint.Clock.Sequence
}

func (m *monitor) latestCut() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.cut
}

// standBy reports whether that is news.
func (m *monitor) standBy(holder lease.Note) (news bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	news, m.standby, m.progress, m.cut = !m.standby, true, nil, holder.Cut
	return news
}

func (m *monitor) standingBy() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.standby
}

// lead reports whether the stream was standing by.
func (m *monitor) lead() (waited bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	waited, m.standby = m.standby, false
	return waited
}

// mergeHalt says why nothing is being merged, if that is so.
func (m *monitor) mergeHalt() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.running {
		return "the stream is not running"
	}
	return m.trouble[mergeJob].String()
}

// begin is for a new run, which finds its trouble for itself.
func (m *monitor) begin() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.trouble)
	m.running, m.started = true, false
}

// end forgets the trouble of jobs that are no longer tried.
func (m *monitor) end() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.trouble)
	m.running = false
}

// setWait reports whether that is news.
func (m *monitor) setWait(what string) (news bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	news, m.wait = m.wait != what, what
	return news
}

// State is Starting, Running or Failed, for a stream that is meant to run. The error is what a failed one needs the operator for.
func (s *Stream) State() (state string, since time.Time, _ error) {
	m := &s.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, job := range []string{captureJob, mergeJob} {
		if t := m.trouble[job]; t.failed {
			return Failed, t.since, t.err
		}
	}
	if !m.started {
		return Starting, since, nil
	}
	return Running, since, nil
}

func (s *Stream) started() {
	if s.Started != nil {
		s.Started()
	}
	s.monitor.mu.Lock()
	defer s.monitor.mu.Unlock()
	s.monitor.started = true
}

// setTrouble reports whether that is news.
func (m *monitor) setTrouble(job string, t trouble) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.trouble == nil {
		m.trouble = map[string]trouble{}
	}
	news := m.trouble[job].String() != t.String()
	m.trouble[job] = t
	return news
}
