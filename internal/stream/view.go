package stream

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/config"
	"millrace/internal/lease"
	"millrace/merger/state"
	"millrace/merger/warehouse/duckdb"
	"millrace/reader"
	"millrace/writer"
)

// View is all that a status is made from. Without a ledger there is no merging.
type View struct {
	now    time.Time
	billed bool
	state  string
	stop   *Stop
	// flowing is false while capture or merging is not at work.
	flowing bool
	trouble []string
	wait    string

	progress *reader.Progress
	// live is true if that is from this process's capture, and not from the latest cut. Only then is advanced known.
	live      bool
	advanced  time.Time
	cut       int64
	committed change.Position
	sequence  int64
	retained  *reader.Retention

	ledger *state.Ledger
	asOf   time.Time
	// unmerged is the time of the first cut that the ledger lacks. It is known only if the view is not live.
	unmerged time.Time
	// maxLag is the most that a healthy stream has.
	maxLag time.Duration
	proofs map[change.Name]Proof
	alarms map[change.Name]string
	// requested is true for a table whose backfill waits in the bucket for capture.
	requested map[change.Name]bool
}

// lagMargin is how much longer than two of each interval a change may take to reach a healthy replica.
const lagMargin = 5 * time.Minute

// snapshot is the part of a view that is in memory.
func (s *Stream) snapshot() *View {
	cfg, m := s.Config, &s.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	v := &View{
		now: s.Now(), billed: s.runsJobs(), state: Running, flowing: m.started, wait: m.wait,
		progress: m.progress, live: m.progress != nil, advanced: m.advanced, cut: m.cut, committed: m.committed, sequence: m.sequence,
		asOf: m.asOf, maxLag: lagMargin + 2*(cfg.RotationInterval+cfg.MergeInterval),
	}
	if !m.started {
		v.state = Starting
	} else if m.standby {
		v.state = Standby
	}
	if s.merger != nil && (!m.standby || cfg.Warehouse.Embedded()) {
		v.ledger = s.merger.Ledger()
	}
	for _, job := range slices.Sorted(maps.Keys(m.trouble)) {
		t := m.trouble[job]
		if t.err == nil {
			continue
		}
		v.trouble, v.flowing = append(v.trouble, job+": "+t.String()), v.flowing && job != captureJob && job != mergeJob
		if t.failed {
			v.state = Failed
		} else if v.state != Failed {
			v.state = Retrying
		}
	}
	return v
}

// View is the state of the open stream.
func (s *Stream) View(ctx context.Context) *View {
	v := s.snapshot()
	if v.live { // or else another process's cuts may have come since
		v.alarms = s.journal.alarms(v.now)
	}
	v.readProofs(s.dir)
	reading, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if v.progress == nil {
		if err := v.readBucket(reading, s.bucket, s.Config.Prefix); err != nil {
			v.state, v.flowing, v.trouble = Retrying, false, append(v.trouble, "bucket: "+Explain(s.Config, err).Error())
		}
	}
	if asks := s.asks.Load(); s.answered.Load() <= asks {
		reading, cancel := context.WithTimeout(reading, retentionTimeout)
		defer cancel()
		if v.readRequested(reading, s.bucket, s.Config.Prefix) {
			s.answered.Store(asks + 1)
		}
	}
	v.retained = s.retention.of(ctx, s.Config, v.committed, s.Now)
	return v
}

// Halted gives the view of a stream that is not running the state that its daemon has it in.
func (v *View) Halted(state string) { v.state, v.flowing = state, false }

// StoredView is the state of a stream that no daemon runs.
func StoredView(ctx context.Context, cfg *config.Config, now time.Time) (*View, error) {
	dir := DataDir(cfg.DataDir)
	v := &View{state: Stopped, stop: dir.lastStop(), now: now}
	v.readProofs(dir)
	err := v.readStored(ctx, cfg)
	if err != nil && v.stop != nil && v.stop.Failed && !v.stop.At.IsZero() && !errors.Is(err, duckdb.ErrLocked) {
		// What has stopped the stream may well keep it from being read.
		v.trouble, err = append(v.trouble, err.Error()), nil
	}
	return v, err
}

func (v *View) readStored(ctx context.Context, cfg *config.Config) error {
	w, missing := inspectWarehouse(ctx, cfg)
	if missing == nil {
		var err error
		v.billed = w.Capabilities().Jobs != nil
		v.ledger, err = state.Read(ctx, w, cfg.Shard)
		if err := errors.Join(err, w.Close()); err != nil {
			return err
		}
	} else if !errors.Is(missing, fs.ErrNotExist) {
		return missing
	}
	b, err := OpenBucket(ctx, cfg)
	if err != nil {
		return err
	}
	v.readRequested(ctx, b, cfg.Prefix)
	if err := errors.Join(Explain(cfg, v.readBucket(ctx, b, cfg.Prefix)), b.Close()); err != nil || v.progress != nil { // it may only have captured
		v.retained = new(retention).of(ctx, cfg, v.committed, time.Now)
		return err
	}
	return missing
}

func (v *View) readProofs(dir DataDir) {
	var err error
	if v.proofs, err = dir.proofs(); err != nil {
		v.trouble = append(v.trouble, err.Error())
	}
}

func (v *View) readBucket(ctx context.Context, b bucket.Bucket, layout change.Layout) error {
	known := v.cut
	if v.ledger != nil {
		known = max(known, v.ledger.Cut)
	} else if known == 0 {
		_, note, _ := (&lease.Lease{Bucket: b, Folder: layout.Lease(), Note: func() lease.Note { return lease.Note{} }}).Newest(ctx) // it is only a hint
		known = note.Cut
	}
	last, schemas, err := writer.Latest(ctx, b, layout, known)
	if last != nil {
		v.cut, v.committed, v.progress = last.Number, last.Checkpoint.Position, &reader.Progress{Checkpoint: last.Checkpoint, Schemas: schemas}
	}
	if last != nil && v.ledger != nil && v.cut > v.ledger.Cut {
		v.unmerged = change.Earliest(last.Time, cutTime(ctx, b, layout.Cut(v.ledger.Cut+1)))
	}
	return err
}

// cutTime is zero if the cut cannot be read, which the merger reports.
func cutTime(ctx context.Context, b bucket.Bucket, name string) time.Time {
	data, _ := bucket.Read(ctx, b, name)
	cut, err := change.DecodeCut(name, data)
	if err != nil {
		return time.Time{}
	}
	return cut.Time
}
