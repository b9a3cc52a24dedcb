package harness

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"millrace/change"
)

// Status is what `millrace status --json` prints. It repeats the product's type,
// so that a renamed field fails a test, and so that the tests need not link DuckDB.
type Status struct {
	State       string        `json:"state"`
	Healthy     bool          `json:"healthy"`
	Position    string        `json:"position"`
	Cut         int64         `json:"cut"`
	MergedCut   int64         `json:"merged_cut"`
	CaptureLag  *float64      `json:"capture_lag_seconds"`
	Lag         *float64      `json:"lag_seconds"`
	LogExpires  time.Time     `json:"log_expires_at"`
	LogRetained *int64        `json:"log_retained_bytes"`
	BytesBilled *int64        `json:"bytes_billed"`
	DeadLetters int           `json:"dead_letters"`
	Trouble     []string      `json:"trouble"`
	Waiting     []string      `json:"waiting"`
	Tables      []TableStatus `json:"tables"`
}

// TableStatus is the state of one table.
type TableStatus struct {
	change.Name
	State       string          `json:"state"`
	Changes     int64           `json:"changes"`
	DeadLetters int             `json:"dead_letters"`
	Verified    time.Time       `json:"verified_at"`
	Drift       string          `json:"drift"`
	Backfill    *BackfillStatus `json:"backfill"`
	Trouble     string          `json:"trouble"`
	Alarm       string          `json:"alarm"`
	Unlogged    string          `json:"unlogged"`
}

// BackfillStatus is a backfill that runs or is owed.
type BackfillStatus struct {
	Reason string `json:"reason"`
	Rows   int64  `json:"rows"`
}

// Status runs `millrace status --json`.
func (r *Replica) Status() Status {
	r.T.Helper()
	var s Status
	Must(r.T, json.Unmarshal([]byte(r.Do("status", "--json").Stdout), &s))
	return s
}

// AwaitTableTrouble waits until the status gives some words as the trouble of a table, such as app.t.
func (r *Replica) AwaitTableTrouble(table, words string) {
	r.T.Helper()
	r.Await(table+" has the trouble "+words, func() bool {
		return slices.ContainsFunc(r.Status().Tables, func(t TableStatus) bool {
			return t.String() == table && strings.Contains(t.Trouble, words)
		})
	})
}

// Table returns the status of one, such as app.t. It is empty if there is none.
func (s Status) Table(name string) TableStatus {
	for _, t := range s.Tables {
		if t.String() == name {
			return t
		}
	}
	return TableStatus{}
}

// AwaitStatus waits until the status meets a condition, and returns it. It fails the test if the daemon exits first.
func (d *Daemon) AwaitStatus(what string, holds func(Status) bool) (status Status) {
	d.T.Helper()
	d.awaitAlive(what, func() bool {
		o := d.Try("status", "--json")
		status = Status{}
		return o.Code == 0 && json.Unmarshal([]byte(o.Stdout), &status) == nil && holds(status)
	})
	return status
}
