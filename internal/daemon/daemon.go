// Package daemon runs many streams side by side, and remembers those that the API has made.
//
// Each has a data directory of its own, and one that fails leaves the others
// alone. TestStreamsFailAlone in e2e/api holds it to that.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	pb "cloud.google.com/go/datastream/apiv1/datastreampb"

	"millrace/change"
	"millrace/internal/config"
	"millrace/internal/stream"
)

// Local is the parent of the streams in the settings.
const Local = "projects/local/locations/local"

// Options say how to run a daemon. Started is required, and is first called once no stream's start can end the daemon.
type Options struct {
	stream.Options
	// Opened is called with each stream's settings once it holds its data directory, and returns what to do before it lets go.
	Opened func(u *Unit) (closing func() error, err error)
	// Load reads the settings again, and Loaded is told of those that are taken.
	Load   func() (*config.Config, error)
	Loaded func(*config.Config)
}

// Daemon holds a data directory, and the streams in it.
type Daemon struct {
	Options
	settings atomic.Pointer[config.Config]
	// life ends the streams.
	life     context.Context
	stop     context.CancelCauseFunc
	unlock   func() error
	changing sync.Mutex // is held while a profile or a stream is changed

	mu       sync.RWMutex
	profiles map[string]*pb.ConnectionProfile
	units    map[string]*Unit
	// erasing has the settings of the deleted streams whose data is being removed, by name.
	erasing map[string]*config.Config
}

// Open reads the settings' streams and the stored ones, and starts none.
func Open(ctx context.Context, o Options) (_ *Daemon, err error) {
	d := &Daemon{Options: o, profiles: map[string]*pb.ConnectionProfile{}, units: map[string]*Unit{}, erasing: map[string]*config.Config{}, unlock: func() error { return nil }}
	d.life, d.stop = context.WithCancelCause(ctx)
	d.settings.Store(o.Config)
	fixed, err := fixedStreams(o.Config)
	if err != nil {
		return nil, err
	}
	if d.unlock, err = stream.DataDir(o.Config.DataDir).Lock(ctx); err != nil {
		return nil, err
	}
	for _, id := range slices.Sorted(maps.Keys(fixed)) {
		err = errors.Join(err, d.add(d.fixedUnit(id, fixed[id])))
	}
	if err == nil && !o.Borrowed {
		err = d.load()
	}
	if err == nil && !o.Borrowed {
		err = d.markDeleted()
	}
	if err != nil {
		return nil, errors.Join(err, d.unlock())
	}
	return d, nil
}

// fixedStreams are those that some settings describe, by id.
func fixedStreams(cfg *config.Config) (map[string]*config.Config, error) {
	streams, err := cfg.Streams()
	if err == nil && cfg.HasDefault() {
		streams[config.DefaultStream] = cfg
	}
	return streams, err
}

// markDeleted finds the data directories of streams that have been taken out of the settings, or that an earlier release has deleted.
func (d *Daemon) markDeleted() (err error) {
	for _, id := range d.Config.StreamIDs() {
		if u := d.Unit(Name(id)); u == nil || u.wish() == stream.NotStarted {
			err = errors.Join(err, d.dirOf(id).MarkDeleted())
		}
	}
	return err
}

// add refuses a stream whose files or tables would be taken for another's.
func (d *Daemon) add(u *Unit) error {
	if err := d.checkApart(u.Name, u.Config()); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.units[u.Name] = u
	return nil
}

func (d *Daemon) checkApart(name string, cfg *config.Config) error {
	for _, other := range d.Units() {
		if o := other.Config(); other.Name != name && cfg != nil && o != nil && overlap(o, cfg) {
			return errOverlap(other.ID(), ID(name))
		}
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	for erased, o := range d.erasing {
		if erased == name || cfg != nil && overlap(o, cfg) {
			return &change.Problem{Cause: "the data of the deleted stream " + ID(erased) + " is being removed", Fix: "try again when that is done"}
		}
	}
	return nil
}

func overlap(a, b *config.Config) bool {
	if a.Shard != b.Shard || a.Capture != b.Capture && a.Merge != b.Merge {
		return false
	}
	nested := strings.HasPrefix(a.Prefix.Root(), b.Prefix.Root()) || strings.HasPrefix(b.Prefix.Root(), a.Prefix.Root())
	ledger := !a.Warehouse.Embedded() && a.Warehouse.URL() == b.Warehouse.URL() && a.Google.Project == b.Google.Project && a.Google.Dataset == b.Google.Dataset &&
		a.Iceberg.Location == b.Iceberg.Location && a.Prefix == b.Prefix
	return absolute(a.Bucket) == absolute(b.Bucket) && nested || ledger
}

// absolute gives a folder one spelling, and leaves the address of a bucket as it is.
func absolute(place string) string {
	if path, err := filepath.Abs(place); err == nil && !config.IsRemote(place) {
		return path
	}
	return place
}

func errOverlap(a, b string) error {
	return &change.Problem{Cause: fmt.Sprintf("the streams %s and %s have the same path, or one within the other", a, b), Fix: "give each a path of its own"}
}

// Units returns the streams, by name.
func (d *Daemon) Units() []*Unit {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return slices.SortedFunc(maps.Values(d.units), func(a, b *Unit) int { return cmp.Compare(a.Name, b.Name) })
}

// Unit finds a stream by its name, or by the stream_name of its records. It is nil if there is none.
func (d *Daemon) Unit(name string) *Unit {
	d.mu.RLock()
	u := d.units[name]
	d.mu.RUnlock()
	for _, other := range d.Units() {
		if u == nil && other.Fixed && other.Config().StreamName == name {
			return other
		}
	}
	return u
}

// ID is the name of a stream's data directory, and what commands call it.
func ID(name string) string {
	if id, ok := strings.CutPrefix(name, Local+"/streams/"); ok {
		return id
	}
	if parts := strings.Split(name, "/"); len(parts) == 6 {
		return parts[1] + "~" + parts[3] + "~" + parts[5]
	}
	return name
}

// Start opens the streams, and starts those that are not paused. It fails if the default stream is the only one, and cannot be opened.
func (d *Daemon) Start() error {
	d.changing.Lock()
	defer d.changing.Unlock()
	for _, u := range d.Units() {
		if u.wish() == stream.NotStarted {
			continue
		} else if d.UntilCaughtUp && u.wish() == stream.Paused && d.alone(u) {
			return &change.Problem{Cause: "the stream is paused", Fix: "run millrace resume"}
		}
		if d.alone(u) {
			if err := u.open(); err != nil {
				return err
			}
		}
		if !d.Borrowed { // whose borrower runs it
			u.launch()
		}
	}
	if units := d.Units(); len(units) == 0 || !d.alone(units[0]) || units[0].wish() == stream.Paused {
		d.Started()
	}
	return nil
}

// alone reports whether a stream's failure is the daemon's.
func (d *Daemon) alone(u *Unit) bool {
	return u.Name == Local+"/streams/"+config.DefaultStream && len(d.Units()) == 1
}

// Wait returns once the context has ended and the streams have stopped or, if asked, once all have caught up or failed.
func (d *Daemon) Wait() (err error) {
	if !d.UntilCaughtUp {
		d.sample()
	}
	d.changing.Lock()
	defer d.changing.Unlock()
	for _, u := range d.Units() {
		if failure := u.wait(); failure != nil && d.alone(u) {
			err = failure
		} else if failure != nil && d.UntilCaughtUp {
			err = errors.Join(err, fmt.Errorf("the stream %s: %w", u.ID(), failure))
		}
	}
	return err
}

// Healthy reports whether every stream that is meant to run does, with no trouble.
func (d *Daemon) Healthy(ctx context.Context) bool {
	return !slices.ContainsFunc(d.Units(), func(u *Unit) bool { return u.wish() == stream.Running && !u.Status(ctx).Healthy })
}

// Ready reports whether no stream is still starting, and the daemon is not stopping.
func (d *Daemon) Ready(context.Context) bool {
	return !d.Stopping() && !slices.ContainsFunc(d.Units(), func(u *Unit) bool { state, _, _ := u.State(); return state == stream.Starting })
}

// Cloud reports whether the daemon is set up for Google Cloud.
func (d *Daemon) Cloud() bool {
	g := d.Settings().Google
	return g.Project+g.Bucket+g.StorageEmulator != ""
}

// Name undoes ID.
func Name(id string) string {
	if parts := strings.Split(id, "~"); len(parts) == 3 {
		return "projects/" + parts[0] + "/locations/" + parts[1] + "/streams/" + parts[2]
	}
	return Local + "/streams/" + id
}

// Stopping reports whether the daemon has been told to stop.
func (d *Daemon) Stopping() bool { return d.life.Err() != nil }

// Close lets go of all data directories.
func (d *Daemon) Close() (err error) {
	d.stop(nil)
	d.changing.Lock()
	defer d.changing.Unlock()
	for _, u := range d.Units() {
		_ = u.wait() // Wait has said
		err = errors.Join(err, u.close())
	}
	return errors.Join(err, d.unlock())
}

// SampleEvery is the time between two of a stream's samples, and keptSamples how many it has.
const (
	SampleEvery = 2 * time.Second
	keptSamples = 900
)

func (d *Daemon) sample() {
	for ticks := time.Tick(SampleEvery); ; {
		select {
		case <-d.life.Done():
			return
		case <-ticks:
		}
		for _, u := range d.Units() {
			u.sample()
		}
	}
}

func (d *Daemon) logOf(name string) *slog.Logger {
	if id := ID(name); id != config.DefaultStream {
		return d.Log.With("stream", id)
	}
	return d.Log
}
