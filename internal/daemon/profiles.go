package daemon

import (
	"cmp"
	"maps"
	"slices"

	pb "cloud.google.com/go/datastream/apiv1/datastreampb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// Profile returns a copy of one, with its secrets, or nil.
func (d *Daemon) Profile(name string) *pb.ConnectionProfile {
	d.mu.RLock()
	p := d.profiles[name]
	d.mu.RUnlock()
	if p == nil {
		return d.fixedProfile(name)
	}
	return proto.CloneOf(p)
}

// Profiles returns the names of all, in order.
func (d *Daemon) Profiles() []string {
	d.mu.RLock()
	names := slices.Collect(maps.Keys(d.profiles))
	d.mu.RUnlock()
	for _, u := range d.Units() {
		if u.Fixed {
			names = append(names, u.Profiles()...)
		}
	}
	return slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool { return name == "" })
}

// Profiles names those of the stream's source and destination.
func (u *Unit) Profiles() []string {
	s := u.Definition()
	return []string{s.GetSourceConfig().GetSourceConnectionProfile(), s.GetDestinationConfig().GetDestinationConnectionProfile()}
}

func (d *Daemon) usersOf(profile string) []*Unit {
	return slices.DeleteFunc(d.Units(), func(u *Unit) bool { return !slices.Contains(u.Profiles(), profile) })
}

// NotFound is the error for a name that nothing has.
func NotFound(name string) error { return status.Errorf(codes.NotFound, "there is no %s", name) }

func errFixed(name string) error {
	return status.Errorf(codes.FailedPrecondition, "%s comes from the daemon's settings, and is changed there", name)
}

// change runs one of the API's changes, and no other meanwhile.
func (d *Daemon) change(work func() error) error {
	if d.UntilCaughtUp {
		return status.Error(codes.FailedPrecondition, "this daemon only runs until it has caught up")
	}
	d.changing.Lock()
	defer d.changing.Unlock()
	if d.Stopping() {
		return status.Error(codes.Unavailable, "the daemon is stopping")
	}
	return work()
}

// CheckProfile says what is wrong with one, short of connecting.
func (d *Daemon) CheckProfile(p *pb.ConnectionProfile) (err error) {
	switch {
	case LoginOf(p) != nil:
		_, err = d.Reach(p)
	case p.Profile == nil:
		err = invalid("%s is required", "mysqlProfile, postgresqlProfile, gcsProfile or bigqueryProfile")
	case p.Connectivity != nil:
		err = invalid("%s is only for a source", "forwardSshConnectivity")
	case p.GetGcsProfile() != nil:
		_, err = d.Bucket(p.GetGcsProfile())
	}
	if LoginOf(p) == nil {
		err = cmp.Or(err, given{}.labels(p.Labels, nil))
	}
	return err
}

// PutProfile stores a new one, or replaces one that has not changed since it was read as old. Its streams start anew with it.
func (d *Daemon) PutProfile(p, old *pb.ConnectionProfile, validateOnly bool) error {
	return d.change(func() error {
		switch now := d.Profile(p.Name); {
		case old == nil && now != nil:
			return status.Errorf(codes.AlreadyExists, "%s is there already", p.Name)
		case d.fixedProfile(p.Name) != nil:
			return errFixed(p.Name)
		case !proto.Equal(old, now):
			return status.Errorf(codes.Aborted, "%s was changed meanwhile", p.Name)
		}
		var changes []func()
		for _, u := range d.usersOf(p.Name) {
			r := u.copyRecord()
			if !proto.Equal(p.GetGcsProfile(), old.GetGcsProfile()) {
				return status.Errorf(codes.FailedPrecondition, "the stream %s has its files where this profile says", u.ID())
			}
			cfg, err := d.configure(&r, d.withProfiles(p))
			if err != nil {
				return err
			}
			changes = append(changes, func() { u.replace(r, cfg) })
		}
		if validateOnly {
			return nil
		} else if err := d.save(p.Name, nil, p); err != nil {
			return err
		}
		for _, apply := range changes {
			apply()
		}
		return nil
	})
}

// DeleteProfile refuses one that a stream has.
func (d *Daemon) DeleteProfile(name string) error {
	return d.change(func() error {
		if users := d.usersOf(name); d.Profile(name) == nil {
			return NotFound(name)
		} else if len(users) > 0 {
			return status.Errorf(codes.FailedPrecondition, "the stream %s uses this profile", users[0].ID())
		}
		return d.save(name, nil)
	})
}
