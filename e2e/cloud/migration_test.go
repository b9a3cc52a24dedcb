package cloud_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/storage"

	"millrace/e2e/harness"
	"millrace/e2e/harness/google"
	"millrace/internal/cloudtest"
)

// The template's tables have its types and the rows up to a position. Millrace goes on from there with no backfill.
func TestTemplatesTablesAreAdopted(t *testing.T) {
	t.Parallel()
	s, p := harness.MySQL(t, true), google.NewProject(t)
	const row = "(%d, %d, 12.5, '2024-02-08 08:15:30', '2024-02-08', '-30:15:00', 2022, X'00FF', X'61', 45.67)"
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY, u BIGINT UNSIGNED, `unit price` DECIMAL(10,2), at DATETIME, day DATE, span TIME, y YEAR, doc BLOB, raw VARBINARY(4), f FLOAT);"+
		"INSERT INTO t VALUES "+row+", "+row+", "+row, 1, 1, 2, 2, 3, 3)
	const columns = `(id INT64, u INT64, unit_price BIGNUMERIC, ` + "`at`" + ` TIMESTAMP, day DATE, span STRING, y STRING, doc STRING, raw BYTES, f FLOAT64, former STRING,
		_metadata_timestamp TIMESTAMP, _metadata_deleted BOOL, _metadata_log_file STRING, _metadata_log_position INT64)`
	for _, sql := range []string{
		"CREATE SCHEMA " + p.ID, "CREATE SCHEMA " + p.ID + "_log", "CREATE TABLE replica.t " + columns, "CREATE TABLE staging.t_log " + columns,
		`INSERT INTO replica.t SELECT n, n, BIGNUMERIC '12.5', TIMESTAMP '2024-02-08 08:15:30', DATE '2024-02-08', '-30:15:00', '2022', '00ff', b'a', 45.67, 'kept',
			CURRENT_TIMESTAMP(), FALSE, '', 0 FROM UNNEST([1, 2, 3]) n`,
	} {
		p.Rows(sql)
	}
	place, _ := s.LogPosition()
	s.Exec("DELETE FROM t WHERE id = 1; UPDATE t SET span = '00:00:01', doc = X'AB' WHERE id = 2; INSERT INTO t VALUES "+row, 4, 4)
	r := p.Replica(s, "--start-position", place)
	r.Sync()
	r.ExpectBackfills(0)
	const query = "SELECT id, span, y, doc, CAST(unit_price AS FLOAT64), f, UNIX_SECONDS(`at`), IFNULL(former, '') FROM replica.t"
	want := [][]string{
		{"2", "00:00:01", "2022", "ab", "12.5", "45.67", "1707380130", "kept"}, {"3", "-30:15:00", "2022", "00ff", "12.5", "45.67", "1707380130", "kept"},
		{"4", "-30:15:00", "2022", "00ff", "12.5", "45.67", "1707380130", ""},
	}
	p.Expect(query, want)
	harness.Contains(t, r.Do("verify", "--source", s.URL()).Stdout, "equal")
	if testing.Short() {
		return
	}

	s.Exec("ALTER TABLE t ADD n INT DEFAULT 7; SET sql_log_bin = 0; UPDATE t SET y = 1999 WHERE id = 3")
	harness.Contains(t, r.Try("verify", "--source", s.URL()).Stdout, `y is "1999" in the source, "2022" in the replica`)
	r.Do("backfill", "app.t")
	r.Sync()
	p.Expect("SELECT y, n, former FROM replica.t WHERE id = 3", [][]string{{"1999", "7", "<nil>"}})
	s.Exec("UPDATE t SET u = 18446744073709551615 WHERE id = 2")
	r.Try(r.RunArgs("--until-caught-up")...)
	harness.Contains(t, r.Do("dlq", "list").Stdout, "the column u was adopted as int64")
}

// The template has taken the key's hex for base64, so no change would find its row.
func TestAdoptedBinaryKeyIsBackfilled(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	script := filepath.Join(t.TempDir(), "f.js")
	harness.Must(t, os.WriteFile(script, []byte("function f(text) { return text }"), 0o600))
	for _, args := range [][]string{nil, {"--transform-file", script, "--transform-function=f"}} {
		s, p := harness.MySQL(t, true), google.NewProject(t)
		s.Exec("CREATE TABLE t (id BINARY(2) PRIMARY KEY, n INT); INSERT INTO t VALUES (X'0001', 1), (X'0002', 2)")
		p.Rows("CREATE SCHEMA " + p.ID)
		p.Rows("CREATE TABLE replica.t (id BYTES, n INT64, _metadata_timestamp TIMESTAMP, _metadata_deleted BOOL)")
		p.Rows("INSERT INTO replica.t SELECT FROM_BASE64(CONCAT('000', CAST(n AS STRING))), n, CURRENT_TIMESTAMP(), FALSE FROM UNNEST([1, 2]) n")
		place, _ := s.LogPosition()
		s.Exec("DELETE FROM t WHERE n = 1")
		events := p.Replica(s, append(args, "--start-position", place)...).SyncEvents()
		harness.Contains(t, events.Backfills().String(), "app.t")
		p.Expect("SELECT TO_HEX(id), n FROM replica.t", [][]string{{"0002", "2"}})
	}
}

const foreignRow = `{"uuid":"u","read_timestamp":1,"source_timestamp":"2024-01-01T00:00:00Z","read_method":"mysql-cdc-binlog",` +
	`"source_metadata":{"table":"t","database":"app","primary_keys":["id"],"log_file":"b.1","log_position":%[1]d},"payload":{"id":%[1]d,"email":"PRIVATE"}}` + "\r\n"

// The merger takes the template's place with its parameters, and finds files by their notifications alone.
func TestMergerTakesTheTemplatesPlace(t *testing.T) {
	t.Parallel()
	p := google.NewProject(t)
	client, err := storage.NewClient(t.Context(), cloudtest.Options(p.Storage, cloudtest.StoragePath)...)
	harness.Must(t, err)
	defer client.Close()
	put := func(name, text string) {
		w := client.Bucket(p.Bucket).Object(p.ID + name).NewWriter(t.Context())
		_, err := w.Write([]byte(text))
		harness.Must(t, err)
		harness.Must(t, w.Close())
	}
	put("_code/f.js", "\ufefffunction f(text) { var row = JSON.parse(text); row.year = new Date(2024, 0, 1).toISOString(); return JSON.stringify(row) }")
	put("/app_t/2024/01/01/00/00/a.jsonl", "\ufeff"+fmt.Sprintf(foreignRow, 1))
	put("/app_t/2024/01/01/00/00/", "")
	root := "gs://" + p.Bucket + "/" + p.ID
	r := &harness.Replica{T: t, Dir: t.TempDir(), Env: p.Env, Args: []string{"--topic=" + p.ID, "--project=" + p.Project, "--exclude-columns=app.t.email", "--parameters", strings.Join([]string{
		"inputFilePattern=" + root + "/", "gcsPubSubSubscription=projects/" + p.Project + "/subscriptions/" + p.ID, "outputDatasetTemplate=live", "partitionRetentionDays=1",
		"deadLetterQueueDirectory=" + root + "_dlq", "javascriptTextTransformGcsPath=" + root + "_code/*.js", "javascriptTextTransformFunctionName=f",
	}, ",")}}
	r.Do(append([]string{"setup"}, r.Args...)...)
	d := r.Launch()
	has := func(rows string) {
		r.Await("the replica has "+rows, func() bool {
			return strings.Contains(r.Try("query", "SELECT string_agg(id, '' ORDER BY id) || min(year) FROM live.t").Stdout, rows)
		})
	}
	has("12024-01-01T00:00:00.000Z")
	for name, text := range map[string]string{"/app_t/2019/01/01/00/00/b.jsonl": fmt.Sprintf(foreignRow, 2), "/app_t/2019/01/01/00/01/c.avro": "broken"} {
		put(name, text)
		_, err := p.Client().Publisher(p.ID).Publish(t.Context(), &pubsub.Message{Attributes: map[string]string{"eventType": "OBJECT_FINALIZE", "objectId": p.ID + name}}).Get(t.Context())
		harness.Must(t, err)
	}
	has("122024")
	r.Await("the broken file is a dead letter", func() bool { return r.Status().DeadLetters > 0 })
	d.Stop()
	harness.Contains(t, r.Try(append([]string{"validate"}, r.Args...)...).Stdout, "partitionRetentionDays") // a parameter that is ignored must be named
	harness.Contains(t, r.Do("dlq", "list").Stdout, "c.avro", "it is not Avro", "retry")
	r.HidesPrivateValues()
}
