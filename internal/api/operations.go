package api

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"

	pb "cloud.google.com/go/datastream/apiv1/datastreampb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/genproto/googleapis/cloud/location"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"millrace/internal/daemon"
	"millrace/internal/stream"
)

// keptOperations is how many the daemon remembers, for as long as it runs.
const keptOperations = 1000

// operations are done by the time that they are answered.
type operations struct {
	mu  sync.Mutex
	all []operation
	// identified is held by a request that has an id.
	identified sync.Mutex
}

type operation struct {
	*longrunningpb.Operation
	// request tells a request that is sent again. It is empty if that had no id.
	request string
}

func (o *operations) find(match func(operation) bool) *longrunningpb.Operation {
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := slices.IndexFunc(o.all, match); i >= 0 {
		return o.all[i].Operation
	}
	return nil
}

// checks gathers the results of a validation.
type checks struct{ pb.ValidationResult }

func (c *checks) report(check string, err error) {
	first, _, _ := strings.Cut(check, " ")
	v := &pb.Validation{Description: check, State: pb.Validation_PASSED, Code: strings.ToUpper(first)}
	if err != nil {
		message := &pb.ValidationMessage{Level: pb.ValidationMessage_ERROR, Message: err.Error(), Code: v.Code}
		if cause, fix, ok := strings.Cut(err.Error(), ". Fix: "); ok {
			message.Metadata = map[string]string{"cause": cause, "fix": fix}
		}
		v.State, v.Message = pb.Validation_FAILED, []*pb.ValidationMessage{message}
		if !stream.Fails(err) {
			v.State, message.Level = pb.Validation_WARNING, pb.ValidationMessage_WARNING
		}
	}
	c.Validations = append(c.Validations, v)
}

func (c *checks) failure() error {
	var failed []string
	for _, v := range c.Validations {
		if v.State == pb.Validation_FAILED {
			failed = append(failed, v.Description+": "+v.Message[0].Message)
		}
	}
	if failed == nil {
		return nil
	}
	return status.Error(codes.FailedPrecondition, "validation has failed. "+strings.Join(failed[:min(len(failed), 10)], "\n"))
}

// operate answers with an operation. A failed validation is its error, and any other error refuses the request.
func (a *API) operate(r *request, verb, target string, work func(*checks) (proto.Message, error)) (err error) {
	o, request := &a.operations, ""
	if id := r.query["requestId"]; id != "" && !r.flag("validateOnly") {
		request = fmt.Sprint(verb, " ", target, " ", id)
	}
	if request != "" { // one that is sent again waits for the first
		o.identified.Lock()
		defer o.identified.Unlock()
	}
	done := o.find(func(o operation) bool { return request != "" && o.request == request })
	if done == nil {
		if done, err = a.perform(r, verb, target, request, work); err != nil {
			return err
		}
	}
	return r.send(done)
}

func (a *API) perform(r *request, verb, target, request string, work func(*checks) (proto.Message, error)) (*longrunningpb.Operation, error) {
	c, began := new(checks), a.daemon.Now()
	done := &longrunningpb.Operation{Name: fmt.Sprintf("%s/operations/operation-%d-%s", r.parent(), began.UnixMilli(), strings.ToLower(rand.Text()[:8])), Done: true}
	result, err := work(c)
	if failure := c.failure(); failure != nil {
		done.Result, err = &longrunningpb.Operation_Error{Error: status.Convert(failure).Proto()}, nil
	} else if err == nil {
		var response *anypb.Any
		response, err = anypb.New(result)
		done.Result = &longrunningpb.Operation_Response{Response: response}
	}
	if err != nil {
		return nil, err
	}
	metadata := &pb.OperationMetadata{CreateTime: timestamppb.New(began), EndTime: timestamppb.New(a.daemon.Now()), Target: target, Verb: verb, ApiVersion: "v1"}
	if c.Validations != nil {
		metadata.ValidationResult = &c.ValidationResult
	}
	if done.Metadata, err = anypb.New(metadata); err != nil {
		return nil, err
	}
	o := &a.operations
	o.mu.Lock()
	defer o.mu.Unlock()
	o.all = append(o.all[max(0, len(o.all)+1-keptOperations):], operation{done, request})
	return done, nil
}

func (a *API) operation(name string) *longrunningpb.Operation {
	return a.operations.find(func(o operation) bool { return o.Name == name })
}

func (a *API) getOperation(r *request) error {
	if o := a.operation(r.name); o != nil {
		return r.send(o)
	}
	return daemon.NotFound(r.name)
}

// cancelOperation has nothing to stop.
func (a *API) cancelOperation(r *request) error {
	if a.operation(r.name) == nil {
		return daemon.NotFound(r.name)
	}
	return r.send(new(emptypb.Empty))
}

func (a *API) deleteOperation(r *request) error {
	err := a.cancelOperation(r)
	a.operations.mu.Lock()
	defer a.operations.mu.Unlock()
	a.operations.all = slices.DeleteFunc(a.operations.all, func(o operation) bool { return o.Name == r.name })
	return err
}

func (a *API) listOperations(r *request) error {
	var names []string
	a.operations.find(func(o operation) bool { names = append(names, o.Name); return false })
	slices.Sort(names)
	names, next, err := r.page(r.under(names))
	if err != nil {
		return err
	}
	list := &longrunningpb.ListOperationsResponse{NextPageToken: next}
	for _, name := range names {
		if o := a.operation(name); o != nil {
			list.Operations = append(list.Operations, o)
		}
	}
	return r.send(list)
}

// Any project and location may be used. They only keep names apart.
func (a *API) getLocation(r *request) error {
	return r.send(&location.Location{Name: r.name, LocationId: r.last()})
}

func (a *API) listLocations(r *request) error {
	return r.send(&location.ListLocationsResponse{Locations: []*location.Location{{Name: r.name + "/local", LocationId: "local"}}})
}
