package cli_test

import (
	"os"
	"testing"

	"millrace/e2e/harness"
)

func TestSecondDaemonIsRefused(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	r := harness.NewReplica(t, s)
	d := r.Start()
	o := r.Try(r.RunArgs()...)
	if harness.Contains(t, o.Stderr, "another Millrace is already running in millrace-data", "Fix: "); o.Code != 1 {
		t.Errorf("it exited %d", o.Code)
	}
	s.Exec("INSERT INTO t VALUES (1)")
	r.BecomesEqual(s, "SELECT id FROM app.t")
	d.Stop()
}

func TestWrongUsage(t *testing.T) {
	t.Parallel()
	r := &harness.Replica{T: t, Dir: t.TempDir()}
	const url = "mysql://user:s3cret@127.0.0.1:1"
	for text, args := range map[string][]string{
		"no source is given":          {"run"},
		"unknown flag: --sorce":       {"run", "--sorce", url},
		"mysql://user:***@":           {"run", url},
		"must be a URL such as":       {"run", "--source", "user:s3cret@127.0.0.1"},
		"must be at least 100ms":      {"run", "--source", url, "--merge-interval", "99ms"},
		"--format must be":            {"query", "SELECT 1", "--format", "xml"},
		"read the settings: open no.": {"status", "--config", "no.yaml"},
		"unknown command":             {"stat"},
	} {
		o := r.Try(args...)
		if harness.Contains(t, o.Stderr, text); o.Code != 2 || o.Stdout != "" {
			t.Errorf("%v exited %d with %q", args, o.Code, o.Stdout)
		}
		harness.Lacks(t, o.Stderr, "s3cret")
	}
	harness.Contains(t, r.Try("status").Stderr, "millrace-data holds no warehouse")
	if left, _ := os.ReadDir(r.Dir); len(left) > 0 {
		t.Errorf("they left %v behind", left)
	}
}

func TestMisplacedPasswordIsNotEchoed(t *testing.T) {
	t.Parallel()
	r := harness.NewReplica(t, harness.MySQL(t, true))
	r.Sync()
	for _, args := range [][]string{
		{"backfill", "mysql://u:hunter2@h"}, {"run", "mysql://me@corp:hunter2@h"}, {"run", `me:a"hunter2@tcp(h)/db`}, {"run", "-phunter2"},
	} {
		o := r.Try(args...)
		harness.Contains(t, o.Stderr, "***")
		harness.Lacks(t, o.Stdout+o.Stderr, "hunter2")
	}
}
