package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"millrace/internal/mysqltest"
)

// The token of every Service, and the parent of its resources.
const (
	Token  = "a-token-for-the-tests"
	Parent = "projects/local/locations/local"
)

// Service is a daemon with a known address and token.
type Service struct {
	*Daemon
	Address string
}

// Serve starts one. With no arguments it has no stream.
func Serve(t *testing.T, args ...string) *Service { return ServeWith(t, nil, args...) }

// ServeWith also gives it some variables.
func ServeWith(t *testing.T, env []string, args ...string) *Service {
	t.Helper()
	address, err := mysqltest.FreeAddress()
	Must(t, err)
	r := NewReplica(t, Source{Server: new(mysqltest.Server)})
	r.Args, r.Env = append([]string{"--listen", address}, args...), append([]string{"MILLRACE_API_TOKEN=" + Token}, env...)
	s := &Service{&Daemon{Replica: r}, address}
	s.Restart()
	return s
}

// Restart starts the daemon, which must not be running, and waits until it is ready.
func (s *Service) Restart() {
	s.T.Helper()
	s.Daemon = s.Launch()
	s.awaitAlive("the daemon is ready", func() bool {
		code, _ := get("http://"+s.Address+"/readyz", Token)
		return code == http.StatusOK
	})
}

// get returns the code 0 if there is no answer.
func get(url, token string) (code int, body []byte) {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, nil
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, nil
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	if err != nil {
		return 0, nil
	}
	return response.StatusCode, body
}

// Call makes a request with the token, and then headers as names and values. An empty value removes one.
func (s *Service) Call(method, path, body string, headers ...string) (int, string) {
	s.T.Helper()
	request, err := http.NewRequestWithContext(s.T.Context(), method, "http://"+s.Address+path, strings.NewReader(body))
	Must(s.T, err)
	request.Header.Set("Authorization", "Bearer "+Token)
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			request.Host = headers[i+1]
		} else if headers[i+1] == "" {
			request.Header.Del(headers[i])
		}
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	Must(s.T, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Must(s.T, err)
	return response.StatusCode, string(text)
}

// OK makes a request below the local parent that must succeed, as must its operation.
func (s *Service) OK(method, path, body string) string {
	s.T.Helper()
	code, text := s.Call(method, "/v1/"+Parent+path, body)
	var operation struct{ Error *struct{} }
	if _ = json.Unmarshal([]byte(text), &operation); code != http.StatusOK || operation.Error != nil {
		s.T.Fatalf("%s %s gave %d: %s", method, path, code, text)
	}
	return text
}

// Refuses asserts a refusal in Google's shape, with a status and a message that has some words.
func (s *Service) Refuses(method, path, body, status string, words ...string) {
	s.T.Helper()
	code, text := s.Call(method, "/v1/"+Parent+path, body)
	var f struct {
		Error struct {
			Code            int
			Message, Status string
		}
	}
	if json.Unmarshal([]byte(text), &f) != nil || f.Error.Code != code || f.Error.Status != status {
		s.T.Fatalf("%s %s %.200s gave %d, want %s: %s", method, path, body, code, status, text)
	}
	Contains(s.T, f.Error.Message, words...)
}

// SourceProfile is the JSON of a MySQL server's connection profile, with more fields.
func SourceProfile(db Source, more string) string {
	host, port, _ := strings.Cut(db.Address, ":")
	return fmt.Sprintf(`{"mysqlProfile": {"hostname": %q, "port": %s, "username": %q, "password": %q%s}}`, host, port, mysqltest.User, mysqltest.Password, more)
}

// CreateProfiles makes those that StreamDefinition names.
func (s *Service) CreateProfiles(db Source) {
	s.T.Helper()
	s.OK("POST", "/connectionProfiles?connectionProfileId=db", SourceProfile(db, ""))
	s.OK("POST", "/connectionProfiles?connectionProfileId=files", `{"gcsProfile": {"bucket": "local"}}`)
}

// StreamDefinition is a definition with more fields for its source's settings and for itself.
func StreamDefinition(path, source, more string) string {
	return fmt.Sprintf(`{"sourceConfig": {"sourceConnectionProfile": "db", "mysqlSourceConfig": {%s}},
		"destinationConfig": {"destinationConnectionProfile": "files", "gcsDestinationConfig": {"path": %q}}, %s}`, source, path, more)
}

// Summary is a stream in the API's overview.
type Summary struct {
	ID     string `json:"id"`
	Status Status `json:"status"`
}

// Summary returns that of one stream.
func (s *Service) Summary(id string) Summary {
	s.T.Helper()
	var all struct{ Streams []Summary }
	_, text := s.Call("GET", "/v1/overview", "")
	Must(s.T, json.Unmarshal([]byte(text), &all))
	for _, one := range all.Streams {
		if one.ID == id {
			return one
		}
	}
	s.T.Fatalf("there is no stream %s in %s", id, text)
	return Summary{}
}

// AwaitState waits until a stream has a state.
func (s *Service) AwaitState(id, state string) {
	s.T.Helper()
	s.Await(id+" is "+state, func() bool { return s.Summary(id).Status.State == state })
}

// AwaitRows waits until a query of a stream's replica gives some lines of CSV.
func (s *Service) AwaitRows(id, query string, lines ...string) {
	s.T.Helper()
	s.Await(fmt.Sprintf("%s gives %q in %s", query, lines, id), func() bool {
		_, rows, _ := strings.Cut(s.Try("query", "--stream", id, "--format=csv", query).Stdout, "\n")
		return rows == strings.Join(lines, "\n")+"\n"
	})
}
