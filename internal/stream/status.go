package stream

import (
	"time"

	"millrace/change"
)

// The states of a stream.
const (
	NotStarted = "not started"
	Starting   = "starting"
	Running    = "running"
	Draining   = "draining"
	Paused     = "paused"
	Failed     = "failed"
	// Standby and Retrying are kinds of Running, which only a Status tells apart.
	Standby  = "standby"
	Retrying = "retrying"
	// Stopped means that no daemon runs it.
	Stopped = "stopped"
)

// Status is what `millrace status --json` prints.
type Status struct {
	State string `json:"state"`
	// Stop is how the last run of a stream that is stopped has ended, if that is known.
	Stop *Stop `json:"stopped,omitempty"`
	// Healthy is true if it runs, nothing is in trouble, and every table is current or making progress on its first backfill.
	Healthy  bool   `json:"healthy"`
	Position string `json:"position"`
	// Cut is the latest in the bucket, and MergedCut the latest in the replica.
	Cut       int64 `json:"cut"`
	MergedCut int64 `json:"merged_cut"`
	// CaptureLag and Lag are how far, in seconds, the reading of the log and the
	// replica's furthest table are behind the source. Each is null until it is known.
	CaptureLag *float64 `json:"capture_lag_seconds"`
	Lag        *float64 `json:"lag_seconds"`
	// MergeLag is that of the tables that follow the log, and so have none of their own.
	MergeLag *float64 `json:"-"`
	// LogExpires is when the source may purge the log at the latest cut, if it says.
	LogExpires time.Time `json:"log_expires_at,omitzero"`
	// LogRetained is how many bytes of log the source keeps for the stream, if it does so and can be asked.
	LogRetained *int64 `json:"log_retained_bytes,omitempty"`
	// BytesBilled is all that BigQuery has charged this merger for.
	BytesBilled *int64 `json:"bytes_billed,omitempty"`
	// PacedUntil is when the daily quotas allow the next merge, if they hold it back.
	PacedUntil time.Time `json:"paced_until,omitzero"`
	// InBatch is true while the warehouse has a batch that is begun and not finished.
	InBatch     bool     `json:"in_batch,omitempty"`
	DeadLetters int      `json:"dead_letters"`
	Trouble     []string `json:"trouble"`
	// Waiting says what else keeps it from being healthy.
	Waiting []string      `json:"waiting"`
	Tables  []TableStatus `json:"tables"`
}

// TableStatus is the state of one table.
type TableStatus struct {
	change.Name
	// State is waiting, backfilling, stopped, merging, streaming, copied, paused, offline, failing, excluded, or elsewhere if another shard merges it.
	State string `json:"state"`
	// Lag is set if the table lacks changes that the stream has passed, as while it waits for a resync.
	Lag *float64 `json:"lag_seconds,omitempty"`
	// Replica is its name in the warehouse, once it is there.
	Replica     *change.Name `json:"replica"`
	Changes     int64        `json:"changes"`
	DeadLetters int          `json:"dead_letters,omitempty"`
	Merged      time.Time    `json:"merged_at,omitzero"`
	// Verified is when it was last proved equal, and Drift what a comparison has found since.
	Verified time.Time       `json:"verified_at,omitzero"`
	Drift    string          `json:"drift,omitempty"`
	Backfill *BackfillStatus `json:"backfill,omitempty"`
	Trouble  string          `json:"trouble,omitempty"`
	// Alarm is set while it is resynced again and again.
	Alarm string `json:"alarm,omitempty"`
	// Unlogged is why it is copied and does not stream, and what would mend that.
	Unlogged string `json:"unlogged,omitempty"`
}

// Alarming reports whether the table needs the operator.
func (t TableStatus) Alarming() bool { return t.Trouble+t.Drift+t.Alarm != "" || t.State == "stopped" }

// BackfillStatus is a backfill that runs or is owed.
type BackfillStatus struct {
	Reason   string `json:"reason"`
	Rows     int64  `json:"rows"`
	Estimate int64  `json:"estimated_rows"`
	// WaitsFor says why no row is being read.
	WaitsFor string `json:"waits_for,omitempty"`
}

// Behind is the time since a moment, in seconds, or nil if that is zero.
func Behind(now, asOf time.Time) *float64 {
	if asOf.IsZero() {
		return nil
	}
	return new(max(0, now.Sub(asOf)).Round(time.Millisecond).Seconds())
}

// NewStatus is that of a stream of which nothing else is known.
func NewStatus(state string) *Status {
	return &Status{State: state, Trouble: []string{}, Waiting: []string{}, Tables: []TableStatus{}}
}
