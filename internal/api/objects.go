package api

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"time"

	pb "cloud.google.com/go/datastream/apiv1/datastreampb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"millrace/change"
	"millrace/internal/daemon"
	"millrace/internal/stream"
)

var jobStates = map[string]pb.BackfillJob_State{
	"waiting": pb.BackfillJob_PENDING, "backfilling": pb.BackfillJob_ACTIVE, "merging": pb.BackfillJob_ACTIVE, "failing": pb.BackfillJob_FAILED, "stopped": pb.BackfillJob_STOPPED,
}

func objectID(name change.Name) string {
	return base64.RawURLEncoding.EncodeToString([]byte(name.Schema + "\x00" + name.Table))
}

func identifier(name change.Name, postgres bool) *pb.SourceObjectIdentifier {
	if postgres {
		return &pb.SourceObjectIdentifier{SourceIdentifier: &pb.SourceObjectIdentifier_PostgresqlIdentifier{
			PostgresqlIdentifier: &pb.SourceObjectIdentifier_PostgresqlObjectIdentifier{Schema: name.Schema, Table: name.Table},
		}}
	}
	return &pb.SourceObjectIdentifier{SourceIdentifier: &pb.SourceObjectIdentifier_MysqlIdentifier{
		MysqlIdentifier: &pb.SourceObjectIdentifier_MysqlObjectIdentifier{Database: name.Schema, Table: name.Table},
	}}
}

func identified(id *pb.SourceObjectIdentifier) change.Name {
	if table := id.GetPostgresqlIdentifier(); table != nil {
		return change.Name{Schema: table.Schema, Table: table.Table}
	}
	return change.Name{Schema: id.GetMysqlIdentifier().GetDatabase(), Table: id.GetMysqlIdentifier().GetTable()}
}

func stamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// objects are a stream's tables, by name.
func objects(ctx context.Context, u *daemon.Unit) map[string]*pb.StreamObject {
	jobs, all := map[change.Name]stream.Job{}, map[string]*pb.StreamObject{}
	for _, job := range historyOf(ctx, u).Jobs {
		jobs[job.Name] = job
	}
	created, postgres := u.Definition().CreateTime, u.Definition().GetSourceConfig().GetPostgresqlSourceConfig() != nil
	for _, t := range u.Status(ctx).Tables {
		if t.State == "excluded" {
			continue
		}
		job, ran := jobs[t.Name]
		o := &pb.StreamObject{
			Name: u.Name + "/objects/" + objectID(t.Name), DisplayName: t.String(), CreateTime: created, UpdateTime: stamp(t.Merged),
			SourceObject: identifier(t.Name, postgres),
			BackfillJob:  &pb.BackfillJob{State: pb.BackfillJob_NOT_STARTED, LastStartTime: stamp(job.Began), LastEndTime: stamp(job.Ended)},
		}
		if ran {
			o.BackfillJob.State, o.BackfillJob.Trigger = pb.BackfillJob_COMPLETED, map[bool]pb.BackfillJob_Trigger{false: pb.BackfillJob_AUTOMATIC, true: pb.BackfillJob_MANUAL}[job.Manual]
		}
		if state, busy := jobStates[t.State]; busy && (ran || t.State != "merging") {
			o.BackfillJob.State = state
		}
		if t.Trouble != "" {
			o.Errors = []*pb.Error{errorOf("FAILING", t.Trouble)}
		}
		all[o.Name] = o
	}
	return all
}

func (a *API) listObjects(r *request) error {
	u, err := a.unit(r)
	if err != nil {
		return err
	}
	all := objects(r.ctx, u)
	names, next, err := r.page(slices.Sorted(maps.Keys(all)))
	if err != nil {
		return err
	}
	list := &pb.ListStreamObjectsResponse{NextPageToken: next}
	for _, name := range names {
		list.StreamObjects = append(list.StreamObjects, all[name])
	}
	return r.send(list)
}

func (a *API) object(r *request, id string) (*pb.StreamObject, error) {
	u, err := a.unit(r)
	if err != nil {
		return nil, err
	} else if o := objects(r.ctx, u)[u.Name+"/objects/"+id]; o != nil {
		return o, nil
	}
	return nil, daemon.NotFound("such object in " + u.Name)
}

func (a *API) getObject(r *request) error {
	o, err := a.object(r, r.last())
	if err != nil {
		return err
	}
	return r.send(o)
}

func (a *API) lookUpObject(r *request) error {
	ask := new(pb.LookupStreamObjectRequest)
	if err := r.readHonoured(ask); err != nil {
		return err
	}
	o, err := a.object(r, objectID(identified(ask.GetSourceObjectIdentifier())))
	if err != nil {
		return err
	}
	return r.send(o)
}

// takeUp is how long a request waits for capture to take it, so that the state that is read next is not the old one.
const takeUp = 5 * time.Second

// backfill starts or stops one. The two verbs have the same request and reply, but for a filter.
func (a *API) backfill(r *request) error {
	if err := r.readHonoured(new(pb.StartBackfillJobRequest)); err != nil {
		return err
	}
	o, err := a.object(r, r.last())
	if err != nil {
		return err
	}
	stop := r.verb == "stopBackfillJob"
	if state := o.BackfillJob.State; stop && state != pb.BackfillJob_ACTIVE && state != pb.BackfillJob_PENDING && state != pb.BackfillJob_FAILED {
		return status.Errorf(codes.FailedPrecondition, "the backfill of %s is %s", o.DisplayName, state)
	}
	if err := a.askCapture(r, stream.BackfillRequest([]change.Name{identified(o.SourceObject)}, stop)); err != nil {
		return err
	}
	if o.BackfillJob.State = pb.BackfillJob_STOPPED; !stop {
		o.BackfillJob.State, o.BackfillJob.Trigger = pb.BackfillJob_PENDING, pb.BackfillJob_MANUAL
	}
	return r.send(&pb.StartBackfillJobResponse{Object: o})
}

// Backfills is the body of a request for the backfills of several tables.
type Backfills struct {
	Tables []change.Name `json:"tables"`
}

func (a *API) backfills(r *request) error {
	b, err := readJSON[Backfills](r)
	if err != nil {
		return err
	} else if len(b.Tables) == 0 {
		return invalid("tables is required")
	}
	u, err := a.unit(r)
	if err != nil {
		return err
	}
	all := objects(r.ctx, u)
	for _, name := range b.Tables {
		if all[u.Name+"/objects/"+objectID(name)] == nil {
			return daemon.NotFound("table " + name.String() + " in " + u.Name)
		}
	}
	if err := a.askCapture(r, stream.BackfillRequest(b.Tables, false)); err != nil {
		return err
	}
	return sendJSON(r, struct{}{})
}

func (a *API) askCapture(r *request, ask change.Request) error {
	u, err := a.unit(r)
	if err != nil {
		return err
	} else if u.Status(r.ctx).Cut == 0 {
		return stream.ErrNoCapture
	}
	return u.Use(r.ctx, func(ctx context.Context, s *stream.Stream) error {
		if err := s.Ask(ctx, ask); err != nil {
			return err
		}
		for waited := time.Duration(0); waited < takeUp && ctx.Err() == nil; waited += takeUp / 100 {
			if state, _, _ := u.State(); state != stream.Running || !s.HasRequests(ctx) {
				break
			}
			time.Sleep(takeUp / 100)
		}
		return nil
	})
}
