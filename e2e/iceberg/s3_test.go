package iceberg_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"millrace/change"
	"millrace/e2e/harness"
	"millrace/internal/bucket"
	"millrace/internal/laketest"
)

// onS3 has its bucket and its tables there.
func onS3(t *testing.T, s harness.Source, bucket string, args ...string) *harness.Replica {
	r := newReplica(t, s, append(args, "--bucket="+bucket, "--iceberg-location="+bucket+"/lake")...)
	r.Env = store(t).Env()
	return r
}

func TestStandbyTakesOverOnS3(t *testing.T) {
	t.Parallel()
	s, bucket := harness.MySQL(t, true), newBucket(t)
	b := harness.NewBank(s, 50)
	first, second := onS3(t, s, bucket, "--takeover-after=2s"), onS3(t, s, bucket, "--takeover-after=2s")
	first.Sync()
	leader, stop := first.Start(), b.Run(2)
	leader.AwaitOwnState("running")
	standby := second.Launch()
	standby.AwaitOwnState("standby")
	leader.Signal(syscall.SIGSTOP)
	standby.AwaitOwnState("running")
	taken := second.Status().Cut
	standby.AwaitStatus("it has merged its own cuts", func(st harness.Status) bool { return st.MergedCut > taken+2 })
	leader.Signal(syscall.SIGCONT)
	leader.AwaitOwnState("standby")
	stop()
	leader.Stop()
	standby.Stop()
	second.Sync()
	second.Do("verify", "--source", s.URL())
	tables := laketest.Lake{Location: bucket + "/lake"}
	equal(s, "duckdb", tables, "SELECT id, balance, version FROM app.debit")
	rows, err := read(t, "duckdb", tables, "SELECT count(*) FROM app_log.debit_log WHERE _metadata_read_method = '"+s.LogMethod()+"'")
	if want := s.Rows("SELECT sum(version) FROM app.debit")[0][0]; err != nil || rows[0][0] != want {
		t.Errorf("staging has %v of %s changes: %v", rows, want, err)
	}
}

// holdsNone asserts that no secret is in the log, or in any file of the data directory.
func holdsNone(r *harness.Replica, secrets ...string) {
	r.T.Helper()
	check := func(where, text string) {
		for _, secret := range secrets {
			if strings.Contains(text, secret) {
				r.T.Errorf("%s holds %s", where, secret)
			}
		}
	}
	check("the log", r.Log.String())
	harness.Must(r.T, filepath.WalkDir(r.Dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() {
			var data []byte
			data, err = os.ReadFile(path)
			check(path, string(data))
		}
		return err
	}))
}

// refuses asserts that both validate and run fail, and say why.
func refuses(r *harness.Replica, words string, args ...string) {
	r.T.Helper()
	o := r.Try(slices.Concat([]string{"validate"}, r.Args, args)...)
	if o.Code == 0 || !strings.Contains(o.Stdout+o.Stderr, words) {
		r.T.Errorf("validate does not say %q: %+v", words, o)
	}
	_, _ = r.Log.Write([]byte(o.Stdout + o.Stderr))
	r.Fails(words, args...)
}

func TestBadStoreIsRefused(t *testing.T) {
	t.Parallel()
	s, bucket := harness.MySQL(t, true), newBucket(t)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	careless := laketest.Proxy(store(t).URL, laketest.IgnoreConditions)
	defer careless.Close()
	for _, setting := range []string{"--bucket=", "--iceberg-location="} {
		r := newReplica(t, s)
		r.Env = store(t).Env()
		refuses(r, "s3://none", setting+"s3://none")
		refuses(r, "ignores If-None-Match", setting+bucket, "--s3-endpoint="+careless.URL)
		r.Env = append(r.Env, "AWS_SECRET_ACCESS_KEY=wrong-secret")
		refuses(r, "cannot use "+bucket, setting+bucket, "--s3-endpoint="+store(t).URL)
		holdsNone(r, laketest.AccessKey, laketest.SecretKey, "wrong-secret")
	}
	r := onS3(t, s, bucket)
	r.Do(append([]string{"validate"}, r.Args...)...)
	r.Sync()
	equal(s, "duckdb", laketest.Lake{Location: bucket + "/lake"}, "SELECT id FROM app.t")
	holdsNone(r, laketest.AccessKey, laketest.SecretKey)
}

// Cuts expire, and a lost file becomes a dead letter and a resync.
func TestRetentionAndDeadLettersOnS3(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s, address, ctx := harness.MySQL(t, true), newBucket(t), t.Context()
	files := bucket.NewS3(laketest.Config(store(t).URL), strings.TrimPrefix(address, "s3://"), t.TempDir())
	defer files.Close()
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	r := onS3(t, s, address, "--file-retention=1s")
	r.Sync("--only=capture")
	const layout = change.Layout(change.DefaultPrefix)
	harness.Must(t, files.Walk(ctx, layout.Root(), func(o bucket.Object) error { return files.Delete(ctx, o.Name) }))
	d := r.Start()
	d.AwaitStatus("there is a dead letter", func(st harness.Status) bool { return st.DeadLetters == 1 })
	r.Do("dlq", "discard", "--all")
	r.Await("the first cut has expired", func() bool {
		s.Exec("INSERT INTO t SELECT max(id) + 1 FROM t")
		_, err := bucket.Read(ctx, files, layout.Cut(1))
		return errors.Is(err, fs.ErrNotExist)
	})
	r.Do("verify", "--source", s.URL())
	d.Stop()
}
