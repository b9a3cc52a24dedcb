package daemon

import (
	"context"
	"errors"
	"slices"

	pb "cloud.google.com/go/datastream/apiv1/datastreampb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"millrace/internal/config"
	"millrace/internal/stream"
)

func (u *Unit) copyRecord() record {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.record
}

// Draft is a stream as a request would leave it.
type Draft struct {
	// Config is what it would run with.
	Config *config.Config
	// Unit is nil for a new stream.
	Unit        *Unit
	record, was record
	// profiles are new ones, which are stored together with the stream.
	profiles []*pb.ConnectionProfile
}

// withProfiles finds a profile among some new ones, or else among the daemon's.
func (d *Daemon) withProfiles(added ...*pb.ConnectionProfile) func(name string) *pb.ConnectionProfile {
	return func(name string) *pb.ConnectionProfile {
		if i := slices.IndexFunc(added, func(p *pb.ConnectionProfile) bool { return p.Name == name }); i >= 0 {
			return added[i]
		}
		return d.Profile(name)
	}
}

// Draft checks a new definition, or a changed one, short of connecting. A position is where it is to begin.
// The definition may name some profiles that are yet to be stored.
func (d *Daemon) Draft(s *pb.Stream, u *Unit, position string, profiles ...*pb.ConnectionProfile) (_ *Draft, err error) {
	draft := &Draft{Unit: u, profiles: profiles}
	if u == nil && (d.Unit(s.Name) != nil || ID(s.Name) == config.DefaultStream) {
		return nil, status.Errorf(codes.AlreadyExists, "%s is there already, or its id is that of the settings' own stream", s.Name)
	} else if u != nil {
		draft.was = u.copyRecord()
	}
	if draft.record = draft.was; u != nil && u.Fixed {
		if draft.Config = u.Config(); position != "" || !proto.Equal(bare(s), bare(draft.was.Stream)) {
			return nil, errFixed(u.Name)
		}
		return draft, nil
	}
	if draft.record.Stream = s; !draft.was.Started {
		draft.record.Bucket, draft.record.StartPosition = "", position
	}
	if draft.Config, err = d.configure(&draft.record, d.withProfiles(profiles...)); err != nil {
		return nil, err
	}
	if old := draft.old(); draft.was.Started && old != nil && (old.Prefix != draft.Config.Prefix || old.Warehouse.Kind != draft.Config.Warehouse.Kind ||
		old.Google.Project != draft.Config.Google.Project || old.Google.Dataset != draft.Config.Google.Dataset ||
		old.Google.Location != draft.Config.Google.Location || old.Names != draft.Config.Names ||
		s.DestinationConfig.DestinationConnectionProfile != draft.was.Stream.DestinationConfig.DestinationConnectionProfile) {
		return nil, status.Error(codes.FailedPrecondition, "the profile, path and dataset of destinationConfig cannot change once a stream has started")
	}
	if err := d.checkApart(s.Name, draft.Config); err != nil {
		return nil, invalid("%s", err.Error())
	}
	return draft, nil
}

func (d *Draft) old() *config.Config {
	if d.Unit == nil {
		return nil
	}
	return d.Unit.Config()
}

// bare is a definition without what does not change how it runs.
func bare(s *pb.Stream) *pb.Stream {
	s = proto.CloneOf(s)
	s.UpdateTime, s.State, s.Errors = nil, 0, nil
	return s
}

// Reconfigures reports whether the stream would run otherwise than it does.
func (d *Draft) Reconfigures() bool {
	if d.Unit == nil {
		return true
	}
	now, was := bare(d.record.Stream), bare(d.was.Stream)
	now.DisplayName = was.DisplayName
	return !proto.Equal(now, was) || d.record.StartPosition != d.was.StartPosition
}

// Started reports whether the stream ever has.
func (d *Draft) Started() bool { return d.was.Started || d.Unit != nil && d.Unit.Fixed }

// Apply stores a draft, and brings its stream to a state, unless that is empty.
func (d *Daemon) Apply(draft *Draft, state string) error {
	return d.change(func() error {
		u, r := draft.Unit, draft.record
		if now := d.Unit(r.Stream.Name); now != u || u != nil && !proto.Equal(u.Definition(), draft.was.Stream) {
			return status.Errorf(codes.Aborted, "%s was changed meanwhile", r.Stream.Name)
		} else if state == stream.Paused && !draft.Started() {
			return status.Error(codes.FailedPrecondition, "a stream that has not started cannot be paused")
		} else if u != nil && u.Fixed {
			return u.turn(state)
		}
		for _, p := range draft.profiles {
			if d.Profile(p.Name) != nil {
				return status.Errorf(codes.Aborted, "%s was created meanwhile", p.Name)
			}
		}
		cfg, err := d.configure(&r, d.withProfiles(draft.profiles...)) // a profile may have changed
		if err != nil {
			return err
		} else if err := d.checkApart(r.Stream.Name, cfg); err != nil {
			return invalid("%s", err.Error())
		}
		if r.Started = r.Started || state == stream.Running; u == nil {
			u = &Unit{Name: r.Stream.Name, daemon: d}
			if err := u.Dir().SetPaused(false); err != nil {
				return err
			}
		}
		if err := d.save(u.Name, &r, draft.profiles...); err != nil {
			return err
		}
		if draft.Reconfigures() {
			u.replace(r, cfg)
		} else {
			u.mu.Lock()
			u.record = r
			u.mu.Unlock()
		}
		if draft.Unit == nil {
			d.mu.Lock()
			d.units[u.Name] = u
			d.mu.Unlock()
		}
		return u.turn(state)
	})
}

// replace has the stream go on with other settings.
func (u *Unit) replace(r record, cfg *config.Config) {
	u.drain()
	err := u.close()
	u.mu.Lock()
	u.record, u.cfg, u.fingerprint, u.failure = r, cfg, cfg.Fingerprint(), err
	u.mu.Unlock()
	if u.wish() != stream.NotStarted {
		u.launch()
	}
}

// turn pauses the stream or runs it. One that has failed is tried again at once.
func (u *Unit) turn(state string) error {
	now, _, _ := u.State()
	u.mu.Lock()
	launched := u.done != nil
	u.mu.Unlock()
	if state == "" || launched && (now == state || now == stream.Starting && state == stream.Running) {
		return nil
	}
	if state == stream.Paused {
		u.mu.Lock()
		u.draining = true
		u.mu.Unlock()
	}
	err := u.Dir().SetPaused(state == stream.Paused)
	if u.drain(); u.Config() != nil {
		u.fail(nil)
	}
	u.launch()
	if err == nil {
		u.daemon.logOf(u.Name).Info("the stream is " + state)
	}
	return err
}

// DeleteStream stops a stream, takes it off its source and forgets it. Its files and its replica stay, marked as deleted.
// Unless it is forced, it keeps one whose slot it cannot drop, which would fill the source's disk with nobody watching.
func (d *Daemon) DeleteStream(ctx context.Context, name string, force bool) error {
	return d.change(func() error {
		u := d.Unit(name)
		if u == nil {
			return NotFound(name)
		} else if u.Fixed {
			return errFixed(name)
		}
		u.drain()
		var done []string
		var err error
		if cfg := u.Config(); cfg != nil && u.copyRecord().Started {
			done, err = stream.Detach(ctx, cfg, d.Now)
		} else if r := u.copyRecord(); r.Started && r.Stream.GetSourceConfig().GetPostgresqlSourceConfig() != nil {
			err = errors.New("its settings are not valid")
		}
		for _, line := range done {
			d.logOf(name).Info(line)
		}
		if err != nil && force {
			d.logOf(name).Warn("the stream's slot may be left on its source", "error", err)
			err = nil
		} else if err != nil {
			err = status.Errorf(codes.FailedPrecondition, "the stream's slot cannot be dropped: %v. With force=true it is deleted all the same", err)
		}
		if err == nil {
			err = d.save(name, nil)
		}
		if err != nil {
			if u.wish() != stream.NotStarted {
				u.launch()
			}
			return err
		}
		d.mu.Lock()
		delete(d.units, name)
		d.mu.Unlock()
		return errors.Join(u.noteDeleted(ctx), u.close(), u.Dir().MarkDeleted())
	})
}

// CheckPosition refuses a position for a stream that has one of its own.
func (d *Draft) CheckPosition(ctx context.Context) error {
	cut, err := stream.LastCut(ctx, d.Config)
	if cut > 0 || d.Started() {
		return status.Error(codes.FailedPrecondition, "cdcStrategy.specificStartPosition is for a stream that has not begun; one that has goes on from its latest cut, and resyncs by itself if that log is gone")
	}
	return err
}
