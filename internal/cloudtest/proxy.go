package cloudtest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"google.golang.org/api/bigquery/v2"
)

// Call is a request to a service.
type Call struct {
	*http.Request
	Data []byte
	// Job is set if the call sends one to BigQuery.
	Job *bigquery.Job
}

// ReadCall reads a request's body.
func ReadCall(r *http.Request) (c *Call, err error) {
	c = &Call{Request: r}
	if r.Body != nil {
		if c.Data, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
	}
	if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/jobs") && !r.URL.Query().Has("upload_id") {
		c.Job = new(bigquery.Job) // it is the first part of an upload
		err = json.NewDecoder(bytes.NewReader(c.Data[max(0, bytes.IndexByte(c.Data, '{')):])).Decode(c.Job)
	}
	return c, err
}

// SQL is empty unless the call sends a query.
func (c *Call) SQL() string {
	if c.Job == nil || c.Job.Configuration.Query == nil {
		return ""
	}
	return c.Job.Configuration.Query.Query
}

// Rewrite changes a call on its way to an emulator that cannot run it as it is.
func (c *Call) Rewrite(old, replacement string) {
	if c.SQL() == "" {
		c.Data = bytes.ReplaceAll(c.Data, []byte(old), []byte(replacement))
		return
	}
	c.Job.Configuration.Query.Query = strings.ReplaceAll(c.SQL(), old, replacement)
	c.Data = Success(c.Job).Data
}

// Reply is a service's answer.
type Reply struct {
	Status int
	Header http.Header
	Data   []byte
}

// Failure is an error as Google's services send it.
func Failure(status int, reason, message string) *Reply {
	type detail struct {
		Reason  string `json:"reason"`
		Message string `json:"message"`
	}
	type failure struct {
		Code    int      `json:"code"`
		Message string   `json:"message"`
		Errors  []detail `json:"errors"`
	}
	data, _ := json.Marshal(map[string]failure{"error": {status, message, []detail{{reason, message}}}}) // these always marshal
	return &Reply{Status: status, Data: data}
}

// Success is a reply that holds a resource.
func Success(resource json.Marshaler) *Reply {
	data, _ := resource.MarshalJSON() // the API's own types always marshal
	return &Reply{Status: http.StatusOK, Data: data}
}

// Hook decides what becomes of a call. If it returns nil, the connection is cut.
type Hook func(c *Call, forward func() *Reply) *Reply

// Proxy stands in front of a service, to play its failures.
type Proxy struct {
	Address string
	hook    atomic.Pointer[Hook]
}

// Play replaces the hook. With nil, calls pass through.
func (p *Proxy) Play(h Hook) { p.hook.Store(&h) }

// BigQueryProxy starts a proxy that lasts until Close.
func (c *Cloud) BigQueryProxy() *Proxy { return c.proxy(c.BigQuery, "bigquery.googleapis.com") }

// StorageProxy starts a proxy that lasts until Close.
func (c *Cloud) StorageProxy() *Proxy { return c.proxy(c.Storage, "storage.googleapis.com") }

func (c *Cloud) proxy(standIn, host string) *Proxy {
	scheme := "https"
	if !c.Real() {
		scheme, host = "http", standIn
	}
	p := new(Proxy)
	p.Play(nil)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call, err := ReadCall(r)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		forward := func() *Reply { return c.forward(call, scheme+"://"+host) }
		var reply *Reply
		if hook := *p.hook.Load(); hook != nil {
			reply = hook(call, forward)
		} else {
			reply = forward()
		}
		if reply == nil {
			panic(http.ErrAbortHandler)
		}
		for name, values := range reply.Header {
			if name != "Content-Length" {
				w.Header()[name] = values
			}
		}
		w.WriteHeader(reply.Status)
		_, _ = w.Write(reply.Data) // the caller may be gone
	}))
	c.onClose(func() error { server.Close(); return nil })
	p.Address = server.Listener.Addr().String()
	return p
}

// forward goes on when the caller has gone, as a request that is already on its way would.
func (c *Cloud) forward(call *Call, origin string) *Reply {
	request, err := http.NewRequest(call.Method, origin+call.URL.RequestURI(), bytes.NewReader(call.Data))
	if err != nil {
		return nil
	}
	request.Header = call.Header.Clone()
	request.Header.Del("Accept-Encoding")
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return nil
	}
	return &Reply{response.StatusCode, response.Header, data}
}
