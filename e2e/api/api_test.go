package api_test

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"millrace/e2e/harness"
	"millrace/internal/api"
	"millrace/internal/mysqltest"
	"millrace/merger/warehouse/duckdb"
)

const started = `"backfillAll": {}, "state": "RUNNING"`

func TestEveryRouteNeedsTheToken(t *testing.T) {
	t.Parallel()
	db := harness.MySQL(t, true)
	s := harness.Serve(t, "--source", db.URL(), "--api-hosts=millrace.example")
	s.AwaitState("default", "running")
	paths := []string{"GET /", "GET /console.js", "GET /console.css", "GET /metrics", "POST /healthz", "GET /nothing", "OPTIONS /v1/overview"}
	for _, route := range api.Routes() {
		paths = append(paths, route.Method+" /v1/"+strings.NewReplacer("projects/*/locations/*", harness.Parent, "*", "default").Replace(route.Path))
	}
	for _, path := range paths {
		method, path, _ := strings.Cut(path, " ")
		for _, header := range []string{"", "Bearer", "Bearer " + harness.Token[1:], "Basic " + harness.Token} {
			code, text := s.Call(method, path+"?access_token="+harness.Token, `{"sql": "SELECT 4242"}`, "Authorization", header, "Cookie", "token="+harness.Token)
			if harness.Lacks(t, text, "4242", db.Address); code != http.StatusUnauthorized {
				t.Errorf("%s %s with %q gave %d", method, path, header, code)
			}
		}
	}
	for _, path := range []string{"/healthz", "/readyz"} {
		if code, text := s.Call("GET", path, "", "Authorization", ""); code != http.StatusOK || text != "ok\n" {
			t.Errorf("%s gave %d: %s", path, code, text)
		}
	}
	for header, want := range map[[2]string]int{
		{"Host", "rebound.example"}: 403, {"Host", "localhost.rebound.example:80"}: 403, {"Host", "localhost:1"}: 200, {"Host", "Millrace.example"}: 200,
		{"Origin", "http://other.example"}: 403, {"Origin", "null"}: 403, {"Origin", "http://" + s.Address}: 200,
		{"Sec-Fetch-Site", "cross-site"}: 403, {"Sec-Fetch-Site", "same-site"}: 403, {"Sec-Fetch-Site", "same-origin"}: 200,
	} {
		if code, text := s.Call("POST", "/v1/"+harness.Parent+"/streams/default:query", `{"sql": "SELECT 1"}`, header[:]...); code != want {
			t.Errorf("%q gave %d: %s", header, code, text)
		}
	}
	s.Refuses("POST", "/streams/default:query", strings.Repeat(" ", 16<<20+1), "RESOURCE_EXHAUSTED", "too large")
	s.Stop()

	s.Env = nil
	s.Restart()
	token, err := os.ReadFile(s.Path("api-token"))
	harness.Must(t, err)
	_, printed, _ := strings.Cut(s.Do("console").Stdout, "http://"+s.Address+"/#token=")
	for token, want := range map[string]int{harness.Token: 401, string(token): 200, printed: 200} {
		if code, _ := s.Call("GET", "/v1/overview", "", "Authorization", "Bearer "+strings.TrimSpace(token)); code != want {
			t.Errorf("a token of %d bytes gave %d", len(token), code)
		}
		harness.Lacks(t, s.Log.String(), strings.TrimSpace(token))
	}
	s.Call("POST", "/v1/"+harness.Parent+"/connectionProfiles?connectionProfileId=db", harness.SourceProfile(db, ""), "Authorization", "Bearer "+strings.TrimSpace(printed))
	for _, name := range []string{"", "daemon.json", "api-token", "api.json"} {
		info, err := os.Stat(s.Path(name))
		if harness.Must(t, err); info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", s.Path(name), info.Mode())
		}
	}
	s.Stop()
}

func TestAPIRefusals(t *testing.T) {
	t.Parallel()
	const bad = "INVALID_ARGUMENT"
	db := harness.MySQL(t, true)
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY) SELECT 1 id")
	s := harness.Serve(t)
	s.CreateProfiles(db)
	for body, words := range map[string]string{
		`{"oracleProfile": {}}`: "oracleProfile",
		harness.SourceProfile(db, `, "secretManagerStoredPassword": "x"`):                     "mysqlProfile.secretManagerStoredPassword",
		`{"gcsProfile": {"bucket": "local"}, "privateConnectivity": {}}`:                      "privateConnectivity",
		`{"gcsProfile": {"bucket": "/etc"}}`:                                                  "gcsProfile.bucket",
		`{"gcsProfile": {"bucket": "a/../../b"}}`:                                             "gcsProfile.bucket",
		`{"mysqlProfile": {"hostname": "/run/mysqld.sock", "username": "a"}}`:                 "hostname",
		`{"labels": {"millrace-tls-ca-file": "a"}, ` + harness.SourceProfile(db, "")[1:]:      "millrace-tls-ca-file",
		harness.SourceProfile(db, `, "sslConfig": {"caCertificate": "/etc/ssl/certs/a.pem"}`): "PEM",
		`{"mysqlProfile": {"pasword": "x"}}`:                                                  "pasword",
		`{}`:                                                                                  "is required",
	} {
		s.Refuses("POST", "/connectionProfiles?connectionProfileId=p", body, bad, words)
	}
	for _, body := range []string{`{"mysqlProfile": {"port": "hunter2"}}`, `{"mysqlProfile": {"password": hunter2}}`, `{"mysqlProfile": "hunter2"}`} {
		_, text := s.Call("POST", "/v1/"+harness.Parent+"/connectionProfiles?connectionProfileId=p", body)
		harness.Contains(t, text, bad)
		harness.Lacks(t, text, "hunter2")
	}
	s.Refuses("POST", "/connectionProfiles?connectionProfileId=db", harness.SourceProfile(db, ""), "ALREADY_EXISTS")
	s.Refuses("PATCH", "/connectionProfiles/db?updateMask=mysqlProfile.port&force=true", `{"mysqlProfile": {"port": 1, "password": "not in the mask"}}`, bad, "password must be given again")
	s.Refuses("PATCH", "/connectionProfiles/db?updateMask=nothing", `{}`, bad, "nothing")
	harness.Contains(t, s.OK("PATCH", "/connectionProfiles/db?updateMask=display_name", `{"displayName": "Renamed", "mysqlProfile": {"port": 1}}`), "Renamed", "PASSED")
	s.Refuses("GET", "/streams?filter=a", "", bad, "filter")
	s.Refuses("GET", "/streams?pageToken=nonsense", "", bad, "pageToken")
	s.Refuses("GET", "/privateConnections", "", "UNIMPLEMENTED", "privateConnections")

	s.Refuses("POST", "/streams?streamId=../up", harness.StreamDefinition("a", "", started), bad, "streamId")
	for body, words := range map[string]string{
		harness.StreamDefinition("../../up", "", started):                                          "path",
		harness.StreamDefinition("a/.millrace", "", started):                                       "path",
		harness.StreamDefinition("a", "", started+`, "customerManagedEncryptionKey": "k"`):         "customerManagedEncryptionKey",
		harness.StreamDefinition("a", "", started+`, "labels": {"millrace-transform-file": "/x"}`): "millrace-transform-file",
		harness.StreamDefinition("a", "", `"state": "RUNNING"`):                                    "backfillAll or backfillNone",
	} {
		s.Refuses("POST", "/streams?streamId=a", body, bad, words)
	}
	s.OK("POST", "/streams?streamId=a", harness.StreamDefinition("a", "", started))
	s.Refuses("POST", "/streams?streamId=b", harness.StreamDefinition("a/b", "", started), bad, "the same path")
	s.AwaitRows("a", "SELECT id FROM app.t", "1")
	s.Refuses("PATCH", "/streams/a?updateMask=destinationConfig.gcsDestinationConfig.path", harness.StreamDefinition("b", "", started), "FAILED_PRECONDITION", "cannot change")

	for _, path := range []string{"..", "../../api.json", "/etc/passwd", "app_t/../../../api.json", `..\..`, ".millrace"} {
		s.Refuses("GET", "/streams/a/files?folder="+url.QueryEscape(path), "", bad, "prefix")
		s.Refuses("GET", "/streams/a/records?file="+url.QueryEscape(path), "", bad, "prefix")
	}
	outside := filepath.Join(s.Dir, "out.csv")
	for _, sql := range []string{"FROM read_text('" + s.Path("api.json") + "')", "FROM glob('/*')", "COPY app.t TO '" + outside + "'", "ATTACH '" + outside + "'", "DELETE FROM app.t"} {
		s.Refuses("POST", "/streams/a:query", fmt.Sprintf(`{"sql": %q}`, sql), bad)
	}
	if _, err := os.Stat(outside); err == nil {
		t.Error("a query has written a file")
	}
	s.OK("PATCH", "/streams/a?updateMask=labels&validateOnly=true", "{}")
	if _, err := duckdb.Open(t.Context(), duckdb.Options{Dir: s.Path("streams/a"), Memory: 1 << 28}); !errors.Is(err, duckdb.ErrLocked) {
		t.Errorf("after a validation, opening the daemon's warehouse gives %v", err)
	}
	for _, path := range []string{"/connectionProfiles", "/connectionProfiles/db", "/streams", "/operations", "/streams/a/status"} {
		harness.Lacks(t, s.OK("GET", path, ""), mysqltest.Password, "hunter2")
	}

	// A reader that has stalled holds nothing up, and a deleted stream is not taken up by mistake.
	request, err := http.NewRequest("POST", "http://"+s.Address+"/v1/"+harness.Parent+"/streams/a:query", strings.NewReader(`{"sql": "SELECT repeat('x', 1000) FROM range(100000)"}`))
	harness.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+harness.Token)
	stalled, err := new(http.Transport).RoundTrip(request)
	harness.Must(t, err)
	defer stalled.Body.Close()
	s.OK("DELETE", "/streams/a", "")
	_, text := s.Call("POST", "/v1/"+harness.Parent+"/streams?streamId=a", harness.StreamDefinition("a", "", started))
	harness.Contains(t, text, "another stream has left its files")
	s.OK("POST", "/streams?streamId=a&force=true", harness.StreamDefinition("a", "", started))
	db.Exec("INSERT INTO t VALUES (2)")
	s.AwaitRows("a", "SELECT sum(id) FROM app.t", "3")
	s.Stop()
}

// The template sends its request as Google's Java client does.
func TestDiscoverInGzip(t *testing.T) {
	t.Parallel()
	db := harness.MySQL(t, true)
	db.Exec("CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, at DATETIME)")
	s := harness.Serve(t, "--source", db.URL())
	var stream struct {
		SourceConfig struct{ SourceConnectionProfile string }
	}
	harness.Must(t, json.Unmarshal([]byte(s.OK("GET", "/streams/default", "")), &stream))
	ask := func(padding int) string {
		var body strings.Builder
		packed := gzip.NewWriter(&body)
		fmt.Fprintf(packed, `{"connectionProfileName": %q, "mysqlRdbms": {"mysqlDatabases": [{"database": "app", "mysqlTables": [{"table": "t"}]}]}}%s`,
			stream.SourceConfig.SourceConnectionProfile, strings.Repeat(" ", padding))
		harness.Must(t, packed.Close())
		_, text := s.Call("POST", "/v1/"+harness.Parent+"/connectionProfiles:discover", body.String(), "Content-Encoding", "gzip")
		return strings.Join(strings.Fields(text), "")
	}
	harness.Contains(t, ask(0), `"column":"id","dataType":"BIGINT"`, `"column":"at","dataType":"DATETIME"`)
	harness.Contains(t, ask(16<<20), "RESOURCE_EXHAUSTED")
	s.Stop()
}

func TestRunFromAPosition(t *testing.T) {
	t.Parallel()
	db := harness.MySQL(t, true)
	if db.MariaDB {
		t.Skip("it has no gtid_executed")
	}
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY) SELECT 1 id")
	from := fmt.Sprintf(`{"cdcStrategy": {"specificStartPosition": {"mysqlGtidPosition": {"gtidSet": %q}}}}`, db.Rows("SELECT @@gtid_executed")[0][0])
	db.Exec("INSERT INTO t VALUES (2)")
	s := harness.Serve(t)
	s.CreateProfiles(db)
	s.OK("POST", "/streams?streamId=a", harness.StreamDefinition("a", "", `"backfillNone": {}`))
	s.OK("POST", "/streams/a:run", from)
	s.AwaitRows("a", "SELECT id FROM app.t", "2")
	s.Refuses("POST", "/streams/a:run", from, "FAILED_PRECONDITION", "has not begun")
	s.Stop()
}

func TestStopAndStartABackfill(t *testing.T) {
	t.Parallel()
	db := harness.MySQL(t, true)
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY) SELECT n id FROM %s", harness.Numbers(2000))
	s := harness.Serve(t)
	s.CreateProfiles(db)
	s.OK("POST", "/streams?streamId=a", harness.StreamDefinition("a", "", started+`, "labels": {"millrace-backfill-rows-per-second": "1", "millrace-backfill-chunk-rows": "10"}`))
	const object = "/streams/a/objects/YXBwAHQ"
	awaitJob := func(state string) {
		s.Await("the backfill is "+state, func() bool { return strings.Contains(s.OK("GET", "/streams/a/objects", ""), `"`+state+`"`) })
	}
	awaitJob("ACTIVE")
	s.OK("POST", object+":stopBackfillJob", "")
	awaitJob("STOPPED")
	s.OK("PATCH", "/streams/a?updateMask=labels", "{}") // which lifts the limit, and starts the stream anew
	s.AwaitState("a", "running")
	if harness.Contains(t, s.OK("GET", object, ""), "STOPPED"); s.Summary("a").Status.Healthy {
		t.Error("it is healthy with a table that is not whole")
	}
	db.Exec("DELETE FROM t WHERE id = 1")
	s.OK("POST", object+":startBackfillJob", "")
	awaitJob("COMPLETED")
	s.AwaitRows("a", "SELECT count(*), min(id) FROM app.t", "1999,2")
	s.Refuses("POST", object+":stopBackfillJob", "", "FAILED_PRECONDITION", "COMPLETED")
	s.Stop()
}

func TestStreamsFailAlone(t *testing.T) {
	t.Parallel()
	db := harness.MySQL(t, true)
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY) SELECT 1 id; CREATE TABLE u (id INT PRIMARY KEY) SELECT 7 id; DROP USER IF EXISTS late@'127.0.0.1'")
	file := filepath.Join(t.TempDir(), "millrace.yaml")
	harness.Must(t, os.WriteFile(file, fmt.Appendf(nil, "streams:\n  good:\n    source: %s\n    include: app.t\n  bad:\n    source: mysql://late:pw@%s\n", db.URL(), db.Address), 0o600))
	s := harness.Serve(t, "--config", file, "--data-dir=millrace-data")
	s.CreateProfiles(db)
	s.OK("POST", "/streams?streamId=made", harness.StreamDefinition("made", `"includeObjects": {"mysqlDatabases": [{"database": "app", "mysqlTables": [{"table": "u"}]}]}`, started))
	s.AwaitState("bad", "failed")
	db.Exec("INSERT INTO t VALUES (2)")
	s.AwaitRows("good", "SELECT sum(id) FROM app.t", "3")
	s.AwaitRows("made", "SELECT list(table_name), (FROM app.u SELECT id) FROM information_schema.tables WHERE table_schema = 'app'", `"[""u""]",7`)
	harness.Contains(t, s.OK("GET", "/streams/bad", ""), "FAILED", "refused the user or password")
	harness.Contains(t, strings.Join(strings.Fields(s.Do("streams").Stdout), " "), "bad failed", "good running", "made running")
	if code, _ := s.Call("GET", "/healthz", ""); code != http.StatusServiceUnavailable {
		t.Errorf("with a failed stream, /healthz gives %d", code)
	}
	s.Refuses("DELETE", "/streams/good", "", "FAILED_PRECONDITION", "settings")

	s.Do("pause", "--stream=good")
	db.Exec("INSERT INTO t VALUES (3); INSERT INTO u VALUES (8); CREATE USER late@'127.0.0.1' IDENTIFIED BY 'pw'; GRANT %s ON *.* TO late@'127.0.0.1'", mysqltest.Grants)
	s.Do("resume", "--stream=bad")
	s.AwaitRows("bad", "SELECT sum(id) FROM app.t", "6")
	s.Kill()
	s.Restart()
	s.AwaitRows("made", "SELECT sum(id) FROM app.u", "15")
	s.AwaitState("good", "paused")
	s.AwaitRows("good", "SELECT sum(id) FROM app.t", "3")
	s.Do("resume", "--stream=good")
	s.AwaitRows("good", "SELECT sum(id) FROM app.t", "6")
	harness.Contains(t, s.Do("verify", "--stream=made").Stdout, "equal")
	s.Stop()
	s.AwaitRows("made", "SELECT sum(id) FROM app.u", "15")
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	db := harness.MySQL(t, true)
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3); CREATE TABLE u LIKE t")
	s := harness.Serve(t, "--source", db.URL())
	s.BecomesEqual(db, "SELECT id FROM app.t")
	db.Exec("INSERT INTO t VALUES (4), (5)")
	s.BecomesEqual(db, "SELECT id FROM app.t")
	db.Exec("SET sql_log_bin = 0; DELETE FROM t WHERE id = 1; SET sql_log_bin = 1")
	harness.Contains(t, s.Try("verify").Stdout, "differs")
	_, text := s.Call("GET", "/metrics", "")
	harness.Contains(t, text, `millrace_stream_state{state="running",stream="default"} 1`, `millrace_stream_healthy{stream="default"} 0`,
		`millrace_captured_rows_total{from="backfill",stream="default"} 3`, `millrace_captured_rows_total{from="log",stream="default"} 2`,
		`millrace_merged_changes_total{stream="default"} 2`, `millrace_drifted_tables{stream="default"} 1`, `millrace_resyncs_total{stream="default"} 0`,
		`millrace_tables{state="streaming",stream="default"} 2`, `{stage="capture"`, `{stage="bucket"`, `{stage="replica"`,
		`millrace_table_rows_total{schema="app",stream="default",table="t"} 2`, `millrace_table_lag_seconds{schema="app",stream="default",table="u"}`)

	rules, err := os.ReadFile("../../deploy/alerts.yaml")
	harness.Must(t, err)
	manual, err := os.ReadFile("../../docs/reference/metrics.md")
	harness.Must(t, err)
	for _, name := range regexp.MustCompile(`millrace_[a-z_]+`).FindAllString(string(rules), -1) {
		// MariaDB keeps its log for ever, and TestPostgresSlotAdvancesWhileIdle has what only a slot does.
		if (!db.MariaDB || name != "millrace_log_retention_left_seconds") && name != "millrace_log_retained_bytes" {
			harness.Contains(t, text, "# TYPE "+name+" ")
		}
	}
	for _, name := range regexp.MustCompile(`# TYPE millrace_(\w+)`).FindAllStringSubmatch(text, -1) {
		if !strings.HasPrefix(name[1], "process_") {
			harness.Contains(t, string(manual), "`"+name[1]+"`")
		}
	}
	db.Exec("SET SESSION binlog_format = STATEMENT; INSERT INTO u VALUES (1); SET SESSION binlog_format = ROW")
	s.Await("a resync is counted", func() bool {
		_, text := s.Call("GET", "/metrics", "")
		return !strings.Contains(text, `millrace_resyncs_total{stream="default"} 0`)
	})
	s.Stop()
}

func TestBrowseFiles(t *testing.T) {
	t.Parallel()
	db := harness.MySQL(t, true)
	db.Exec("CREATE TABLE `<script>` (id INT PRIMARY KEY, s TEXT); INSERT INTO `<script>` VALUES (1, '=<img src=x>'), (2, NULL)")
	s := harness.Serve(t, "--source", db.URL())
	s.AwaitRows("default", `SELECT s FROM app."<script>" WHERE id = 1`, "'=<img src=x>")
	path := ""
	for !strings.HasSuffix(path, ".avro") {
		var folder api.Listing
		harness.Must(t, json.Unmarshal([]byte(s.OK("GET", "/streams/default/files?folder="+url.QueryEscape(path), "")), &folder))
		path += folder.Names[0]
	}
	var values []string
	for page := (api.Records{Next: "0"}); page.Next != ""; {
		text := s.OK("GET", "/streams/default/records?pageSize=1&file="+url.QueryEscape(path)+"&pageToken="+page.Next, "")
		page.Next = ""
		harness.Must(t, json.Unmarshal([]byte(text), &page))
		row, err := json.Marshal(page.Records[0].Values)
		harness.Must(t, err)
		values = append(values, string(row))
	}
	if got := strings.Join(values, " "); got != `["1","=\u003cimg src=x\u003e"] ["2",null]` {
		t.Errorf("the file has %s", got)
	}
	s.Stop()
}

// gcloud sends an empty sslConfig with no flag for TLS, and its discover insists on some connectivity.
func TestProfileAsGcloudSendsIt(t *testing.T) {
	t.Parallel()
	noTLS := "--tls-version="
	if harness.MySQL(t, true).MariaDB {
		noTLS = "--skip-ssl"
	}
	profile := harness.SourceProfile(harness.OwnMySQL(t, true, noTLS), `, "sslConfig": {}`)
	harness.Contains(t, harness.Serve(t).OK("POST", "/connectionProfiles?connectionProfileId=db", `{"staticServiceIpConnectivity": {}, `+profile[1:]), "PASSED")
}
