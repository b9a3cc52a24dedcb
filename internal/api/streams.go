package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"

	pb "cloud.google.com/go/datastream/apiv1/datastreampb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"millrace/internal/daemon"
	"millrace/internal/stream"
)

var states = map[string]pb.Stream_State{
	stream.NotStarted: pb.Stream_NOT_STARTED, stream.Starting: pb.Stream_STARTING, stream.Running: pb.Stream_RUNNING,
	stream.Draining: pb.Stream_DRAINING, stream.Paused: pb.Stream_PAUSED, stream.Failed: pb.Stream_FAILED,
}

func errorOf(reason, message string) *pb.Error {
	return &pb.Error{Reason: reason, Message: message, ErrorUuid: fmt.Sprintf("%.16x", sha256.Sum256([]byte(message)))}
}

// current is a stream with its state and its errors.
func current(ctx context.Context, u *daemon.Unit) *pb.Stream {
	s := u.Definition()
	state, since, failure := u.State()
	for _, trouble := range u.Status(ctx).Trouble {
		if s.Errors = append(s.Errors, errorOf("TROUBLE", trouble)); failure != nil && trouble == failure.Error() {
			s.Errors[len(s.Errors)-1].Reason, s.Errors[len(s.Errors)-1].ErrorTime = "FAILED", timestamppb.New(since)
		}
	}
	s.State = states[state]
	return s
}

// unit is the stream that a request's name begins with.
func (a *API) unit(r *request) (*daemon.Unit, error) {
	if u := a.daemon.Unit(r.steps(6)); u != nil {
		return u, nil
	}
	return nil, daemon.NotFound(r.steps(6))
}

func (a *API) getStream(r *request) error {
	u, err := a.unit(r)
	if err != nil {
		return err
	}
	return r.send(current(r.ctx, u))
}

func (a *API) listStreams(r *request) error {
	var names []string
	for _, u := range a.daemon.Units() {
		names = append(names, u.Name)
	}
	names, next, err := r.page(r.under(names))
	if err != nil {
		return err
	}
	list := &pb.ListStreamsResponse{NextPageToken: next}
	for _, name := range names {
		if u := a.daemon.Unit(name); u != nil {
			list.Streams = append(list.Streams, current(r.ctx, u))
		}
	}
	return r.send(list)
}

func (a *API) createStream(r *request) (err error) {
	s := new(pb.Stream)
	if err := r.readHonoured(s); err != nil {
		return err
	} else if s.Name, err = r.newName("streamId"); err != nil {
		return err
	}
	s.CreateTime, s.Errors, s.LastRecoveryTime = timestamppb.New(a.daemon.Now()), nil, nil
	return a.operate(r, "create", s.Name, func(c *checks) (proto.Message, error) { return a.putStream(r, c, s, nil, "") })
}

func (a *API) updateStream(r *request) error {
	given := new(pb.Stream)
	if err := r.read(given); err != nil {
		return err
	}
	return a.operate(r, "update", r.name, func(c *checks) (proto.Message, error) {
		u, err := a.unit(r)
		if err != nil {
			return nil, err
		}
		s := u.Definition()
		if err := update(s, given, r.query["updateMask"]); err != nil {
			return nil, err
		}
		if state, _, _ := u.State(); s.State == states[state] && s.State != pb.Stream_RUNNING { // as it was read
			s.State = pb.Stream_STATE_UNSPECIFIED
		}
		return a.putStream(r, c, s, u, "")
	})
}

func (a *API) runStream(r *request) error {
	ask := new(pb.RunStreamRequest)
	if err := r.readHonoured(ask); err != nil {
		return err
	}
	r.query["force"] = fmt.Sprint(ask.Force)
	specific := ask.GetCdcStrategy().GetSpecificStartPosition()
	position := specific.GetMysqlGtidPosition().GetGtidSet()
	if place := specific.GetMysqlLogPosition(); place != nil {
		position = fmt.Sprint(place.LogFile, ":", place.GetLogPosition())
	} else if specific != nil && position == "" {
		return invalid("specificStartPosition needs mysqlLogPosition or mysqlGtidPosition")
	}
	return a.operate(r, "run", r.name, func(c *checks) (proto.Message, error) {
		u, err := a.unit(r)
		if err != nil {
			return nil, err
		}
		if state, _, _ := u.State(); state != stream.NotStarted && ask.GetCdcStrategy().GetMostRecentStartPosition() != nil {
			return nil, invalid("Millrace cannot honour cdcStrategy.mostRecentStartPosition once a stream has started: it skips no change, and resyncs by itself if the log is gone")
		}
		s := u.Definition()
		s.State = pb.Stream_RUNNING
		return a.putStream(r, c, s, u, position)
	})
}

// putStream validates a stream when it is new, changes or first starts. Its State is the one that is wanted, if any.
func (a *API) putStream(r *request, c *checks, s *pb.Stream, u *daemon.Unit, position string, profiles ...*pb.ConnectionProfile) (proto.Message, error) {
	state, known := map[pb.Stream_State]string{pb.Stream_STATE_UNSPECIFIED: "", pb.Stream_RUNNING: stream.Running, pb.Stream_PAUSED: stream.Paused}[s.State]
	if !known && (u != nil || s.State != pb.Stream_NOT_STARTED) {
		return nil, invalid("state can be set only to RUNNING or PAUSED")
	}
	s.State, s.UpdateTime = 0, timestamppb.New(a.daemon.Now())
	if from, to := s.SourceConfig, s.DestinationConfig; from != nil && to != nil {
		from.SourceConnectionProfile, to.DestinationConnectionProfile = r.resolve(from.SourceConnectionProfile), r.resolve(to.DestinationConnectionProfile)
	}
	draft, err := a.daemon.Draft(s, u, position, profiles...)
	if err == nil && position != "" {
		err = draft.CheckPosition(r.ctx)
	}
	if err != nil {
		return nil, err
	}
	if !r.flag("force") && (r.flag("validateOnly") || draft.Reconfigures() || state == stream.Running && !draft.Started()) {
		a.daemon.Validate(r.ctx, draft, c.report)
	}
	if err := cmp.Or(r.ctx.Err(), c.failure()); err != nil || r.flag("validateOnly") {
		return s, err
	} else if err := a.daemon.Apply(draft, state); err != nil {
		return nil, err
	} else if u = a.daemon.Unit(s.Name); u == nil {
		return nil, daemon.NotFound(s.Name)
	}
	return current(r.ctx, u), nil
}

func (a *API) deleteStream(r *request) error {
	return a.operate(r, "delete", r.name, func(*checks) (proto.Message, error) {
		return new(emptypb.Empty), a.daemon.DeleteStream(r.ctx, r.name, r.flag("force"))
	})
}

func (a *API) eraseStream(r *request) error {
	if err := a.daemon.Erase(r.ctx, r.last(), r.flag("localOnly")); err != nil {
		return err
	}
	return sendJSON(r, struct{}{})
}
