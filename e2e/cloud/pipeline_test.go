package cloud_test

import (
	"context"
	"encoding/json"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/storage"
	"google.golang.org/api/iterator"

	"millrace/e2e/harness"
	"millrace/e2e/harness/google"
	"millrace/internal/cloudtest"
)

// The whole path, with capture and two mergers as processes of their own.
func TestCloudPipeline(t *testing.T) {
	t.Parallel()
	s, p := harness.MySQL(t, true), google.NewProject(t)
	s.Exec(`CREATE DATABASE a; CREATE DATABASE d; CREATE TABLE a.users (id INT PRIMARY KEY, name TEXT); CREATE TABLE d.users LIKE a.users;
		INSERT INTO a.users VALUES (1, 'of a'); INSERT INTO d.users VALUES (1, 'of d')`)
	open := func() *harness.Replica {
		return p.Replica(s, "--bucket=gs://"+p.Bucket, "--topic="+p.ID, "--subscription="+p.ID, "--dlq="+p.ID+"_dlq")
	}
	r := open()
	command := func(name string) harness.Outcome { return r.Try(append([]string{name}, r.Args...)...) }
	if o := command("validate"); o.Code != 1 || strings.Count(o.Stdout, "millrace setup") != 4 {
		t.Errorf("before the set-up, validate exits %d:\n%s", o.Code, o.Stdout)
	}
	harness.Contains(t, command("run").Stderr, "/topics/"+p.ID+" does not exist")
	for _, word := range []string{"created", "exists"} {
		if o := command("setup"); o.Code != 0 || strings.Count(o.Stdout, word) != 4 {
			t.Fatalf("setup exits %d:\n%s%s", o.Code, o.Stdout, o.Stderr)
		}
	}
	if o := command("validate"); o.Code != 0 {
		t.Fatalf("validate exits %d:\n%s", o.Code, o.Stdout)
	}

	daemons := []*harness.Daemon{r.Start("--only=capture")}
	for _, shard := range []string{"1/2", "2/2"} {
		daemons = append(daemons, open().Launch("--only=merge", "--shard="+shard))
	}
	s.Exec("INSERT INTO a.users VALUES (2, 'more'); UPDATE d.users SET name = 'changed'")
	for _, d := range daemons[1:] {
		d.Await("the merger has its table", func() bool {
			return strings.Count(d.Try("status", "--json").Stdout, `"streaming"`) == 1
		})
		harness.Contains(t, d.Do("status", "--check").Stdout, "Billed", "elsewhere")
		harness.Contains(t, d.Try("query", "SELECT 1").Stderr, "the replica is in BigQuery")
	}
	r.Await("both changes are merged", func() bool {
		return p.Rows("SELECT name FROM replica.users UNION ALL SELECT name FROM replica.users_2").Diff([][]string{{"of a"}, {"more"}, {"changed"}}) == ""
	})
	for _, d := range daemons {
		d.Stop()
	}
	p.Equal(s)
	if status := daemons[1].Status(); status.State != "stopped" || status.MergedCut == 0 || status.BytesBilled == nil {
		t.Errorf("with no daemon and no flags the status is %+v", status)
	}
}

func TestEachFileHasItsMessage(t *testing.T) {
	t.Parallel()
	s, p := harness.MySQL(t, true), google.NewProject(t)
	s.Exec("CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b LIKE a; INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)")
	p.ReplicaOverPubSub(s).Sync("--only=capture")

	ctx, stop := context.WithTimeout(t.Context(), harness.Timeout)
	defer stop()
	var mu sync.Mutex
	bodies := map[string][]byte{}
	harness.Must(t, p.Client().Subscriber(p.ID).Receive(ctx, func(_ context.Context, m *pubsub.Message) {
		mu.Lock()
		defer mu.Unlock()
		m.Ack()
		if bodies[m.Attributes["objectId"]] = m.Data; len(bodies) == 2 {
			stop()
		}
	}))
	client, err := storage.NewClient(t.Context(), cloudtest.Options(p.Storage, cloudtest.StoragePath)...)
	harness.Must(t, err)
	defer client.Close()
	for name, data := range bodies {
		var body struct {
			Bucket           string
			Size, Generation int64 `json:",string"`
		}
		harness.Must(t, json.Unmarshal(data, &body))
		attrs, err := client.Bucket(body.Bucket).Object(name).Attrs(t.Context())
		if harness.Must(t, err); attrs.Size != body.Size || attrs.Generation != body.Generation || !strings.HasPrefix(name, p.ID+"/app_") {
			t.Errorf("%s is announced as %s", name, data)
		}
	}
	if len(bodies) != 2 {
		t.Errorf("%d messages came", len(bodies))
	}
}

func TestMessagesAreOnlyAReasonToLook(t *testing.T) {
	t.Parallel()
	s, p := harness.MySQL(t, true), google.NewProject(t)
	s.Exec("CREATE TABLE t (n INT)")
	capture, r := p.ReplicaOverPubSub(s, "--only=capture"), p.ReplicaOverPubSub(s, "--only=merge")
	capture.Sync()
	capturing := capture.Start()
	const all = "SELECT n FROM app.t"

	// This merger would not look again within the test, but for a message. Capture
	// also commits cuts without files, and a merger that met one would wait out its interval.
	var d *harness.Daemon
	r.Await("a merger starts with nothing to merge", func() bool {
		if d != nil {
			d.Stop()
		}
		r.Sync()
		merged := r.Status().MergedCut
		d = r.Start("--merge-interval=1h")
		return d.Status().MergedCut == merged
	})
	s.Exec("INSERT INTO t VALUES (1)")
	r.BecomesEqual(s, all)
	d.Stop()
	capturing.Stop()

	// No message comes for this row. Those that do are repeated, late or foreign.
	d = r.Launch()
	s.Exec("INSERT INTO t VALUES (2)")
	capture.Sync("--publisher=bucket")
	r.BecomesEqual(s, all)
	topic := p.Client().Publisher(p.ID)
	defer topic.Stop()
	for _, name := range []string{p.ID + "/app_t/unknown.avro", p.ID + "/app_t/unknown.avro", "elsewhere/x.avro", ""} {
		_, err := topic.Publish(t.Context(), &pubsub.Message{Data: []byte("{"), Attributes: map[string]string{"eventType": "OBJECT_FINALIZE", "objectId": name}}).Get(t.Context())
		harness.Must(t, err)
	}
	s.Exec("INSERT INTO t VALUES (3)")
	capture.Sync()
	r.BecomesEqual(s, all)
	r.Do("status", "--check")
	d.Stop()
	r.Expect("SELECT count(*) FROM app_log.t_log", "3")
}

func TestValidateNamesTheMissingRole(t *testing.T) {
	t.Parallel()
	s, p := harness.MySQL(t, true), google.NewProject(t)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	r := p.Replica(s, "--bucket=gs://"+p.Bucket)
	r.Do(append([]string{"setup"}, r.Args...)...)
	files := p.StorageProxy()
	r.Env = append(r.Env, "MILLRACE_STORAGE_EMULATOR="+files.Address)
	deny := func(c *cloudtest.Call, forward func() *cloudtest.Reply) *cloudtest.Reply {
		if c.Job != nil {
			return cloudtest.Failure(http.StatusForbidden, "accessDenied", "User does not have bigquery.jobs.create permission")
		} else if c.Method == http.MethodPost && strings.HasSuffix(c.URL.Path, "/datasets") {
			return cloudtest.Failure(http.StatusForbidden, "accessDenied", "User does not have bigquery.datasets.create permission")
		} else if c.Method == http.MethodPost {
			return cloudtest.Failure(http.StatusForbidden, "accessDenied", "Permission denied")
		}
		return forward()
	}
	files.Play(deny)
	p.ProxyBigQuery(r).Play(deny)
	harness.Contains(t, r.Try(slices.Concat([]string{"validate"}, r.Args, []string{"--replica-dataset=" + p.ID + "_{_metadata_schema}"})...).Stdout,
		"roles/bigquery.user on the project",
		"roles/storage.objectUser on the bucket", "roles/bigquery.jobUser on the project", "roles/bigquery.dataEditor on the", "ok    connection to")
	files.Play(nil)
	o := r.Try(r.RunArgs("--bucket=gs://" + strings.ReplaceAll(p.ID, "_", "-") + "-absent")...)
	harness.Contains(t, o.Stderr, "there is no bucket gs://")
}

func TestPlaceholdersForTheTemplatesPolling(t *testing.T) {
	t.Parallel()
	s, p := harness.MySQL(t, true), google.NewProject(t)
	s.Exec("CREATE TABLE a (id INT PRIMARY KEY); INSERT INTO a VALUES (1)")
	r := p.ReplicaOverPubSub(s, "--folder-placeholders")
	r.Sync()
	s.Exec("INSERT INTO a VALUES (2)")
	r.Sync()
	r.Equal(s, "SELECT id FROM app.a")
	client, err := storage.NewClient(t.Context(), cloudtest.Options(p.Storage, cloudtest.StoragePath)...)
	harness.Must(t, err)
	defer client.Close()
	var names []string
	for objects := client.Bucket(p.Bucket).Objects(t.Context(), &storage.Query{Prefix: p.ID + "/"}); ; {
		o, err := objects.Next()
		if err == iterator.Done { //nolint:errorlint // it is never wrapped
			break
		}
		harness.Must(t, err)
		names = append(names, o.Name)
	}
	file := names[len(names)-1]
	for folder, depth := file, 0; depth < 6; depth++ {
		if folder = filepath.Dir(folder); !slices.Contains(names, folder+"/") {
			t.Fatalf("%s/ is not among %v", folder, names)
		}
	}
}
