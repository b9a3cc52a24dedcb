package stream

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"millrace/change"
	"millrace/internal/config"
)

const (
	// stopFile says why the folder's stream last stopped.
	stopFile = "stopped.json"
	// deletedFile is there once its daemon no longer has that stream.
	deletedFile = "deleted"
	// inheritedFile takes its place when a new stream is opened there, until that is known to continue the old one.
	inheritedFile = "inherited"
)

// Stop is how a stream's last run has ended.
type Stop struct {
	// At is zero if the process had no chance to say.
	At    time.Time `json:"at,omitzero"`
	Cause string    `json:"cause"`
	// Failed is false if it was told to stop, or had caught up.
	Failed bool `json:"failed"`
}

// noteStart leaves what is true if the stream never comes to noteStop.
func (d DataDir) noteStart() error {
	err := writeJSON(d.Path(stopFile), Stop{Cause: "it was killed or crashed, or its machine went down", Failed: true})
	if err != nil {
		return unwritable("data-dir", string(d), err)
	} else if err := os.Rename(d.Path(deletedFile), d.Path(inheritedFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// noteContinued is for a stream whose source has accepted its position, or that has no source to ask.
func (d DataDir) noteContinued() error {
	if err := os.Remove(d.Path(inheritedFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// CheckReplica refuses one that may hold another source's rows.
func (d DataDir) CheckReplica() error {
	if _, err := os.Stat(d.Path(inheritedFile)); err != nil || d.IsDeleted() {
		return nil
	}
	return &change.Problem{
		Cause: "this replica belongs to a stream that was deleted, and the new stream with the same name has not resumed it yet",
		Fix:   "check millrace status. If the new stream has a different source, create it with another path",
	}
}

func (s *Stream) noteStop(failure error) {
	stop := Stop{At: s.Now().UTC(), Cause: "it was told to stop"}
	if failure != nil {
		stop.Cause, stop.Failed = failure.Error(), true
	} else if s.UntilCaughtUp {
		stop.Cause = "it had caught up"
	}
	if err := writeJSON(s.dir.Path(stopFile), stop); err != nil {
		s.Log.Warn("cannot note why the stream stops", "error", err)
	}
}

// lastStop is nil if it is not known.
func (d DataDir) lastStop() *Stop {
	stop := new(Stop)
	if data, err := os.ReadFile(d.Path(stopFile)); err != nil || json.Unmarshal(data, stop) != nil {
		return nil
	}
	return stop
}

// IsDeleted reports whether the folder is what a deleted stream has left.
func (d DataDir) IsDeleted() bool {
	_, err := os.Stat(d.Path(deletedFile))
	return err == nil
}

// MarkDeleted lasts until a stream is opened in the folder. It leaves alone one in which none has run, or one runs.
func (d DataDir) MarkDeleted() error {
	if running, err := d.Running(); running || err != nil || !d.HasRun() {
		return err
	}
	return os.WriteFile(d.Path(deletedFile), nil, 0o600)
}

// isInTheWay reports whether the folder is a deleted stream's, and the new stream of its name has its files elsewhere.
func (d DataDir) isInTheWay(cfg *config.Config) bool {
	if !d.IsDeleted() {
		return false
	}
	var old map[string]string
	if data, err := os.ReadFile(d.Path("stream.json")); err == nil {
		_ = json.Unmarshal(data, &old) // nothing goes on from a place that cannot be read
	}
	place, err := cfg.Place() // opening the stream reports its error
	return err == nil && (old["bucket"] != place["bucket"] || old["prefix"] != place["prefix"])
}

// MakeWay moves a deleted stream's folder into another, unless the new stream of its name goes on from its files.
// It returns where the folder is now, if it has moved.
func (d DataDir) MakeWay(cfg *config.Config, into string, now time.Time) (moved string, _ error) {
	if !d.isInTheWay(cfg) {
		return "", nil
	}
	moved = filepath.Join(into, filepath.Base(string(d))+now.UTC().Format("-20060102T150405.000"))
	if err := os.MkdirAll(into, 0o700); err != nil {
		return "", err
	}
	return moved, os.Rename(string(d), moved)
}
