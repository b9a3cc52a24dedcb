package api_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"millrace/e2e/harness"
	"millrace/internal/api"
	"millrace/internal/mysqltest"
)

func TestReadOnlyToken(t *testing.T) {
	t.Parallel()
	db := harness.MySQL(t, true)
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY) SELECT 4242 id")
	s := harness.Serve(t, "--source", db.URL())
	s.AwaitRows("default", "SELECT id FROM app.t", "4242")
	token := strings.TrimSpace(harness.ReadText(t, s.Path("api-read-token")))
	harness.Contains(t, s.Do("console", "--read-only").Stdout, "#token="+token)
	for _, route := range api.Routes() {
		path := "/v1/" + strings.NewReplacer("projects/*/locations/*", harness.Parent, "*", "default").Replace(route.Path)
		_, verb, _ := strings.Cut(path, ":")
		reads := route.Method == http.MethodGet || verb == "query" || verb == "export" || verb == "lookup" || verb == "findRow"
		if code, text := s.Call(route.Method, path, "", "Authorization", "Bearer "+token); (code == http.StatusForbidden) == reads || code == http.StatusUnauthorized {
			t.Errorf("%s %s gave %d: %s", route.Method, path, code, text)
		}
	}
	_, rows := s.Call("POST", "/v1/"+harness.Parent+"/streams/default:query", `{"sql": "SELECT id FROM app.t"}`, "Authorization", "Bearer "+token)
	_, metrics := s.Call("GET", "/metrics", "", "Authorization", "Bearer "+token)
	harness.Contains(t, rows+metrics, "4242", "millrace_stream_healthy")
	s.Stop()

	s.Env = append(s.Env, "MILLRACE_API_READ_TOKEN="+harness.Token)
	s.Fails("the same as the token that may change everything")
}

func TestDaemonServesTLS(t *testing.T) {
	t.Parallel()
	const name = "millrace.internal"
	address, err := mysqltest.FreeAddress()
	harness.Must(t, err)
	first, renewed := harness.IssueCertificate(t, name, nil), harness.IssueCertificate(t, name, nil)
	r := harness.NewReplica(t, harness.MySQL(t, true), "--listen", address, "--api-hosts", name, "--api-tls-cert-file", first.File)
	r.Env = []string{"MILLRACE_API_TOKEN=" + harness.Token}
	r.Fails("give both api_tls_cert_file and api_tls_key_file")
	d := r.Start("--api-tls-key-file", first.KeyFile)
	get := func(scheme string, trusted *harness.Certificate) int {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, scheme+"://"+address+"/v1/overview", nil)
		harness.Must(t, err)
		request.Header.Set("Authorization", "Bearer "+harness.Token)
		roots := x509.NewCertPool()
		roots.AddCert(trusted.Certificate)
		response, err := (&http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: name}}).RoundTrip(request)
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	if secure, plain := get("https", first), get("http", first); secure != http.StatusOK || plain == http.StatusOK {
		t.Errorf("HTTPS gives %d, and HTTP %d", secure, plain)
	}
	harness.Contains(t, r.Do("console").Stdout, "https://"+name+":")
	harness.Must(t, os.Rename(renewed.File, first.File))
	if code := get("https", first); code != http.StatusOK {
		t.Errorf("halfway through a renewal it gives %d", code)
	}
	harness.Must(t, os.Rename(renewed.KeyFile, first.KeyFile))
	if code := get("https", renewed); code != http.StatusOK {
		t.Errorf("after a renewal it gives %d", code)
	}
	d.Stop()
}

func TestMetricsByTableAreBounded(t *testing.T) {
	t.Parallel()
	harness.Slow(t)
	db := harness.MySQL(t, true)
	for i := range 205 {
		db.Exec("CREATE TABLE t%03d (id INT PRIMARY KEY)", i)
	}
	s := harness.Serve(t, "--source", db.URL())
	s.AwaitRows("default", "SELECT count(*) FROM app.t204", "0")
	db.Exec("INSERT INTO t204 VALUES (1), (2)")
	var text string
	s.Await("the busiest table has a series", func() bool {
		_, text = s.Call("GET", "/metrics", "")
		return strings.Contains(text, `millrace_table_rows_total{schema="app",stream="default",table="t204"} 2`)
	})
	for _, name := range []string{"rows_total", "lag_seconds"} {
		if series := strings.Count(text, fmt.Sprintf("\nmillrace_table_%s{", name)); series != 200 {
			t.Errorf("%s has %d series", name, series)
		}
	}
	s.Stop()
}
