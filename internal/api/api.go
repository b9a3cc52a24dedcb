// Package api answers Datastream's v1 REST API, and the few routes that Millrace adds.
//
// What it cannot honour it refuses by name, and it never gives back a secret.
// TestGooglesClient and TestAPIRefusals in e2e/api hold it to that.
package api

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"millrace/change"
	"millrace/internal/daemon"
	"millrace/internal/stream"
)

// API is a daemon's.
type API struct {
	daemon     *daemon.Daemon
	operations operations
	routes     []Route
}

// Route is a method and a path. In that, * is an id.
type Route struct {
	Method, Path string
	// Reads is true if it changes nothing, and puts no load on a source. Only such routes take the read-only token.
	Reads bool
	// parameters are those of the query that it takes.
	parameters string
	handle     func(*request) error
	form       *regexp.Regexp
}

// New returns the handler of all paths under /v1/.
func New(d *daemon.Daemon) *API {
	a := &API{daemon: d}
	a.routes = a.table()
	for i, r := range a.routes {
		a.routes[i].form = regexp.MustCompile("^/v1/" + strings.ReplaceAll(r.Path, "*", `[^/:]+`) + "$")
	}
	return a
}

// Routes lists them all.
func Routes() []Route { return new(API).table() }

func (a *API) table() []Route {
	const get, post, patch, remove = http.MethodGet, http.MethodPost, http.MethodPatch, http.MethodDelete
	const paging, changing = "pageSize pageToken", "requestId validateOnly force"
	route := func(method, path, parameters string, handle func(*request) error) Route {
		if below, ok := strings.CutPrefix(path, "P"); ok {
			path = "projects/*/locations/*" + below
		}
		return Route{Method: method, Path: path, Reads: method == get, parameters: parameters, handle: handle}
	}
	reading := func(r Route) Route {
		r.Reads = true
		return r
	}
	return []Route{
		route(get, "P", "", a.getLocation),
		route(get, "projects/*/locations", paging, a.listLocations),
		route(get, "P/connectionProfiles", paging, a.listProfiles),
		route(post, "P/connectionProfiles", changing+" connectionProfileId", a.createProfile),
		route(post, "P/connectionProfiles:discover", "", a.discover),
		route(get, "P/connectionProfiles/*", "", a.getProfile),
		route(patch, "P/connectionProfiles/*", changing+" updateMask", a.updateProfile),
		route(remove, "P/connectionProfiles/*", "requestId", a.deleteProfile),
		route(get, "P/streams", paging, a.listStreams),
		route(post, "P/streams", changing+" streamId", a.createStream),
		route(get, "P/streams/*", "", a.getStream),
		route(patch, "P/streams/*", changing+" updateMask", a.updateStream),
		route(remove, "P/streams/*", "requestId force", a.deleteStream),
		route(post, "P/streams/*:run", "", a.runStream),
		route(get, "P/streams/*/objects", paging, a.listObjects),
		reading(route(post, "P/streams/*/objects:lookup", "", a.lookUpObject)),
		route(get, "P/streams/*/objects/*", "", a.getObject),
		route(post, "P/streams/*/objects/*:startBackfillJob", "", a.backfill),
		route(post, "P/streams/*/objects/*:stopBackfillJob", "", a.backfill),
		route(get, "P/operations", paging, a.listOperations),
		route(get, "P/operations/*", "", a.getOperation),
		route(remove, "P/operations/*", "", a.deleteOperation),
		route(post, "P/operations/*:cancel", "", a.cancelOperation),

		route(get, "overview", "after", a.overview),
		route(post, "reload", "", a.reload),
		route(post, "P/streams:setUp", changing+" streamId", a.setUpStream),
		route(remove, "deletedStreams/*", "localOnly", a.eraseStream),
		route(get, "P/streams/*/status", "", a.status),
		route(get, "P/streams/*/columns", "schema table", a.columns),
		route(get, "P/streams/*/history", "", a.history),
		route(post, "P/streams/*:backfill", "", a.backfills),
		route(post, "P/streams/*:verify", "", a.verify),
		route(post, "P/streams/*:startVerify", "", a.startVerify),
		route(post, "P/streams/*:cancelVerify", "", a.cancelVerify),
		route(get, "P/streams/*/verification", "", a.verification),
		reading(route(post, "P/streams/*:query", "", a.query)),
		reading(route(post, "P/streams/*:export", "", a.export)),
		reading(route(post, "P/streams/*:findRow", "", a.findRow)),
		route(get, "P/streams/*/recentFiles", "schema table pageToken", a.recentFiles),
		route(get, "P/streams/*/files", paging+" folder", a.files),
		route(get, "P/streams/*/records", paging+" file", a.records),
		route(get, "P/streams/*/deadLetters", "", a.letters),
		route(get, "P/streams/*/deadLetters/*", "", a.letter),
		route(post, "P/streams/*/deadLetters/*:replay", "", a.askLetter),
		route(post, "P/streams/*/deadLetters/*:discard", "", a.askLetter),
	}
}

// request is one that has found its route.
type request struct {
	*http.Request
	ctx context.Context
	out *reply
	// name is its path below /v1/, without the verb.
	name, verb string
	query      map[string]string
}

// reply knows whether it has begun.
type reply struct {
	http.ResponseWriter
	begun bool
}

func (r *reply) Write(p []byte) (int, error) {
	r.begun = true
	return r.ResponseWriter.Write(p)
}

// ErrorTrailer carries, as JSON, a failure that comes after part of a reply.
const ErrorTrailer = "Millrace-Error"

// ignored are parameters that Google's clients add.
var ignored = []string{"$alt", "alt", "prettyPrint", "$prettyPrint", "$.xgafv"}

// switches are the parameters that are true or false.
var switches = []string{"force", "validateOnly", "localOnly"}

type readOnlyKey struct{}

// ReadOnly marks the context of a request that has the read-only token.
func ReadOnly(ctx context.Context) context.Context {
	return context.WithValue(ctx, readOnlyKey{}, true)
}

func isReadOnly(ctx context.Context) bool { return ctx.Value(readOnlyKey{}) != nil }

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out := &reply{ResponseWriter: w}
	err := a.serve(out, r)
	if err != nil && !out.begun {
		Refuse(w, err)
	} else if err != nil {
		const most = 1000 // Go's client refuses a long trailer
		message := []rune(err.Error())
		text, _ := json.Marshal(string(message[:min(len(message), most)]))
		w.Header().Set(http.TrailerPrefix+ErrorTrailer, string(text))
	}
}

var unsupported = regexp.MustCompile(`/(privateConnections)\b|:(fetchStaticIps)$`)

func (a *API) serve(out *reply, r *http.Request) error {
	at := slices.IndexFunc(a.routes, func(route Route) bool { return route.Method == r.Method && route.form.MatchString(r.URL.Path) })
	if parts := unsupported.FindStringSubmatch(r.URL.Path); at < 0 && parts != nil {
		return status.Errorf(codes.Unimplemented, "Millrace has no %s: it connects from the machine that it runs on", parts[1]+parts[2])
	} else if at < 0 {
		return status.Errorf(codes.NotFound, "there is no route %s %s", r.Method, r.URL.Path)
	}
	route, q := a.routes[at], &request{Request: r, ctx: r.Context(), out: out, query: map[string]string{}}
	if isReadOnly(q.ctx) && !route.Reads {
		return status.Error(codes.PermissionDenied, "this token is read-only")
	}
	q.name = strings.TrimPrefix(r.URL.Path, "/v1/")
	if _, verb, ok := strings.Cut(route.Path, ":"); ok {
		q.name, q.verb = strings.TrimSuffix(q.name, ":"+verb), verb
	}
	for name, values := range r.URL.Query() {
		if name = camel(name); !slices.Contains(strings.Fields(route.parameters), name) && !slices.Contains(ignored, name) && values[0] != "" {
			return invalid("the parameter " + name + " is not supported here")
		} else if slices.Contains(switches, name) && !strings.EqualFold(values[0], "true") && !strings.EqualFold(values[0], "false") {
			return invalid(name + " must be true or false")
		}
		q.query[name] = strings.Join(values, ",")
	}
	return route.handle(q)
}

var snake = regexp.MustCompile(`_[a-z]`)

func camel(name string) string {
	return snake.ReplaceAllStringFunc(name, func(s string) string { return strings.ToUpper(s[1:]) })
}

func invalid(message string) error { return status.Error(codes.InvalidArgument, message) }

// statusOf gives any error a code.
func statusOf(err error) *status.Status {
	if s, ok := status.FromError(err); ok {
		return s
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return status.New(codes.ResourceExhausted, "the request is too large")
	case errors.Is(err, stream.ErrOutside):
		return status.New(codes.InvalidArgument, err.Error())
	case change.IsProblem(err), errors.Is(err, daemon.ErrClosed):
		return status.New(codes.FailedPrecondition, err.Error())
	case errors.Is(err, fs.ErrNotExist):
		return status.New(codes.NotFound, "there is no such file")
	}
	return status.New(codes.Unavailable, err.Error())
}

// Failure is the body of a reply that refuses, in Google's shape.
type Failure struct {
	Error struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
		Status  string `json:"status"`
	} `json:"error"`
}

var httpCodes = map[codes.Code]int{
	codes.InvalidArgument: http.StatusBadRequest, codes.FailedPrecondition: http.StatusBadRequest, codes.NotFound: http.StatusNotFound,
	codes.AlreadyExists: http.StatusConflict, codes.Aborted: http.StatusConflict, codes.Unauthenticated: http.StatusUnauthorized,
	codes.PermissionDenied: http.StatusForbidden, codes.ResourceExhausted: http.StatusRequestEntityTooLarge,
	codes.Unimplemented: http.StatusNotImplemented, codes.Unavailable: http.StatusServiceUnavailable,
}

// Refuse answers with an error.
func Refuse(w http.ResponseWriter, err error) {
	var f Failure
	s := statusOf(err)
	f.Error.Code, f.Error.Message, f.Error.Status = cmp.Or(httpCodes[s.Code()], http.StatusInternalServerError), s.Message(), code.Code(s.Code()).String()
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(f.Error.Code)
	_ = json.NewEncoder(w).Encode(f) // the caller may have left
}

func (r *request) flag(name string) bool { return strings.EqualFold(r.query[name], "true") }

// steps returns the first so many of the name's.
func (r *request) steps(count int) string {
	return strings.Join(strings.Split(r.name, "/")[:count], "/")
}

func (r *request) parent() string { return r.steps(4) }

func (r *request) last() string { return r.name[strings.LastIndexByte(r.name, '/')+1:] }

// quoted finds what a parser's error quotes of a value.
var quoted = regexp.MustCompile(`(?s)(invalid value|unexpected token|invalid character|invalid escape code)[^:]*?(for \w+ field \w+)?:? .*`)

func (r *request) read(m proto.Message) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	return decode(body, m)
}

func decode(body []byte, m proto.Message) error {
	if len(strings.TrimSpace(string(body))) == 0 {
		return nil
	}
	if err := protojson.Unmarshal(body, m); err != nil {
		_, cause, _ := strings.Cut(err.Error(), "proto:")
		return invalid("the body is not a " + string(m.ProtoReflect().Descriptor().Name()) + ": " + strings.TrimSpace(quoted.ReplaceAllString(cause, "$1 $2")))
	}
	return nil
}

func (r *request) send(m proto.Message) error {
	data, err := protojson.MarshalOptions{UseEnumNumbers: strings.Contains(r.query["$alt"], "enum-encoding=int")}.Marshal(m)
	if err == nil {
		r.out.Header().Set("Content-Type", "application/json")
		_, err = r.out.Write(data)
	}
	return err
}

// page returns the part of some sorted names that the request asks for, and the token of the next.
func (r *request) page(names []string) (_ []string, next string, _ error) {
	const usual, most = 50, 1000
	size, err := strconv.Atoi(cmp.Or(r.query["pageSize"], "0"))
	after, bad := base64.RawURLEncoding.DecodeString(r.query["pageToken"])
	if err != nil || size < 0 {
		return nil, "", invalid("pageSize must be a number that is not negative")
	} else if bad != nil || len(after) > 0 && after[0] != '>' {
		return nil, "", invalid("pageToken is not one that a reply has given")
	}
	if len(after) > 0 {
		first, found := slices.BinarySearch(names, string(after[1:]))
		if names = names[first:]; found {
			names = names[1:]
		}
	}
	if size = min(cmp.Or(size, usual), most); len(names) > size {
		return names[:size], base64.RawURLEncoding.EncodeToString([]byte(">" + names[size-1])), nil
	}
	return names, "", nil
}

// under keeps the names below the request's parent, in which - stands for any project or location.
func (r *request) under(names []string) []string {
	parent := strings.Split(r.parent(), "/")
	return slices.DeleteFunc(names, func(name string) bool {
		return !slices.EqualFunc(parent, strings.Split(name, "/")[:len(parent)], func(want, have string) bool { return want == "-" || want == have })
	})
}
