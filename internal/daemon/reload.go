package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"millrace/change"
	"millrace/internal/config"
	"millrace/internal/stream"
)

// Settings are the ones that the daemon has now.
func (d *Daemon) Settings() *config.Config { return d.settings.Load() }

// reload is what new settings do to one stream.
type reload struct {
	// unit is nil for a new stream, and cfg for one that is gone.
	unit    *Unit
	id      string
	cfg     *config.Config
	changed []string
}

// Reload reads the settings again, and restarts the streams for which they have changed. It applies all or nothing, and says what it did.
// TestReload in e2e/shaping holds it to that.
func (d *Daemon) Reload(ctx context.Context) (done []string, _ error) {
	err := d.change(func() error {
		was := d.Settings()
		next, err := d.Load()
		var all []reload
		if err == nil {
			d.settings.Store(next) // from which the API's streams inherit
			all, err = d.planReload(ctx, was, next)
		}
		if err != nil {
			d.settings.Store(was)
			return status.Error(codes.FailedPrecondition, "the settings are refused, and the old ones stay: "+err.Error())
		}
		d.Loaded(next)
		for _, r := range all {
			line, failure := d.apply(r)
			done, err = append(done, line), errors.Join(err, failure)
		}
		return err
	})
	if err != nil {
		d.Log.Error("cannot reload", "error", status.Convert(err).Message())
	} else if done == nil {
		done = []string{"no stream's settings have changed"}
	}
	for _, line := range done {
		d.Log.Info("reloaded: " + line)
	}
	return done, err
}

func (d *Daemon) planReload(ctx context.Context, was, next *config.Config) (all []reload, _ error) {
	if keys := was.NeedsRestart(next); keys != nil {
		return nil, errNeedsRestart(keys)
	} else if was.HasDefault() != next.HasDefault() {
		return nil, errNeedsRestart([]string{"source"})
	}
	wanted, err := fixedStreams(next)
	if err != nil {
		return nil, err
	}
	for _, u := range d.Units() {
		r := reload{unit: u, id: u.ID(), cfg: wanted[u.ID()]}
		if delete(wanted, r.id); !u.Fixed && r.cfg != nil {
			return nil, fmt.Errorf("the API has made a stream %s already", r.id)
		} else if !u.Fixed && u.Config() == nil {
			continue
		} else if record := u.copyRecord(); !u.Fixed {
			if r.cfg, err = d.configure(&record, d.Profile); err != nil {
				return nil, fmt.Errorf("the stream %s: %w", r.id, err)
			}
		}
		if r.cfg != nil {
			r.changed = u.fingerprint.Changed(r.cfg.Fingerprint())
		}
		if r.cfg == nil || r.changed != nil {
			all = append(all, r)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(wanted)) {
		all = append(all, reload{id: id, cfg: wanted[id]})
	}
	for i, r := range all {
		if err := d.checkReload(ctx, r, all[:i]); err != nil {
			return nil, fmt.Errorf("the stream %s: %w", r.id, err)
		}
	}
	return all, nil
}

func errNeedsRestart(keys []string) error {
	return fmt.Errorf("a change of %s needs a restart", strings.Join(keys, ", "))
}

// checkReload refuses settings that fail a check which the stream's present ones pass.
func (d *Daemon) checkReload(ctx context.Context, r reload, others []reload) error {
	if r.cfg == nil {
		return nil
	} else if err := d.checkApart(Name(r.id), r.cfg); err != nil {
		return err
	}
	for _, other := range others {
		if other.cfg != nil && overlap(other.cfg, r.cfg) {
			return errOverlap(other.id, r.id)
		}
	}
	var found []string
	report := func(check string, err error) {
		if stream.Fails(err) {
			found = append(found, check+": "+err.Error())
		}
	}
	if r.unit == nil {
		stream.Validate(ctx, r.cfg, d.Now, report)
	} else if keys := r.unit.Config().NeedsRestart(r.cfg); keys != nil {
		return errNeedsRestart(keys)
	} else {
		d.validateChange(ctx, r.unit, r.cfg, report)
	}
	if len(found) > 0 {
		return errors.New(strings.Join(found, "\n"))
	}
	return ctx.Err()
}

func (d *Daemon) apply(r reload) (done string, _ error) {
	switch u := r.unit; {
	case u == nil:
		u = d.fixedUnit(r.id, r.cfg)
		if err := d.add(u); err != nil {
			return "the stream " + r.id + " cannot be added", err
		}
		u.launch()
		return "the stream " + r.id + " is added", nil
	case r.cfg == nil:
		u.drain()
		d.mu.Lock()
		delete(d.units, u.Name)
		d.mu.Unlock()
		if done = "the stream " + r.id + " is removed, and its replica stays"; u.Config().Source.Dialect == change.PostgreSQL {
			done += "; so does its slot, until millrace detach drops it"
		}
		return done, errors.Join(u.close(), u.Dir().MarkDeleted())
	case u.Fixed:
		u.replace(d.fixedUnit(r.id, r.cfg).record, r.cfg)
	default:
		u.replace(u.copyRecord(), r.cfg)
	}
	done = "stream " + r.id + " has new settings: " + strings.Join(r.changed, ", ")
	if slices.ContainsFunc(r.changed, func(key string) bool { return strings.HasSuffix(key, "_dataset") || strings.HasSuffix(key, "_table") }) {
		done += "; the tables that are in the warehouse keep their names"
	}
	return done, nil
}
