package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	pb "cloud.google.com/go/datastream/apiv1/datastreampb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// SetUp is a new stream, and the new profiles that it needs. A profile that is left out is named in the stream.
type SetUp struct {
	Stream      json.RawMessage `json:"stream"`
	Source      json.RawMessage `json:"source"`
	Destination json.RawMessage `json:"destination"`
}

// setUpStream stores a stream and its profiles together or not at all, so that a wizard that is abandoned leaves no password behind.
func (a *API) setUpStream(r *request) error {
	body, err := readJSON[SetUp](r)
	s := new(pb.Stream)
	if err := cmp.Or(err, decode(body.Stream, s), honour(s.ProtoReflect(), "")); err != nil {
		return err
	} else if s.SourceConfig == nil || s.DestinationConfig == nil {
		return invalid("stream.sourceConfig and stream.destinationConfig are required")
	}
	if s.Name, err = r.newName("streamId"); err != nil {
		return err
	}
	s.CreateTime, s.Errors, s.LastRecoveryTime = timestamppb.New(a.daemon.Now()), nil, nil
	if !r.flag("validateOnly") { // a browser that leaves the page has not changed its mind
		r.ctx = context.WithoutCancel(r.ctx)
	}
	return a.operate(r, "create", s.Name, func(c *checks) (proto.Message, error) {
		var profiles []*pb.ConnectionProfile
		for _, end := range []struct {
			role string
			text json.RawMessage
			name *string
		}{{"source", body.Source, &s.SourceConfig.SourceConnectionProfile}, {"destination", body.Destination, &s.DestinationConfig.DestinationConnectionProfile}} {
			if end.text == nil {
				continue
			}
			p, err := a.newProfile(end.text, r.resolve(r.query["streamId"]+"-"+end.role))
			if err != nil {
				return nil, err
			}
			*end.name, profiles = p.Name, append(profiles, p)
		}
		return a.putStream(r, c, s, nil, "", profiles...)
	})
}

// newProfile gives one a name, with a number after it if that is taken.
func (a *API) newProfile(text json.RawMessage, name string) (*pb.ConnectionProfile, error) {
	p := new(pb.ConnectionProfile)
	if err := cmp.Or(decode(text, p), honour(p.ProtoReflect(), "")); err != nil {
		return nil, err
	}
	p.Name = name
	for n := 2; a.daemon.Profile(p.Name) != nil; n++ {
		p.Name = fmt.Sprint(name, "-", n)
	}
	p.CreateTime, p.UpdateTime = timestamppb.New(a.daemon.Now()), timestamppb.New(a.daemon.Now())
	return p, a.daemon.CheckProfile(p)
}
