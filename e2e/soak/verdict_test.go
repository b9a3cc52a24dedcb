//go:build linux

package soak_test

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"millrace/change"
	"millrace/e2e/harness"
)

// judge lets the processes that are there catch up by themselves.
func (k *soak) judge() {
	source := k.primary()
	for i, ask := range k.asks {
		for _, query := range append([]string{
			"SELECT id, balance, version FROM replica.debit", "SELECT id, balance, version FROM replica.credit",
			"SELECT amount, COUNT(*) FROM replica.journal GROUP BY amount", "SELECT id, n FROM replica.churn",
		}, everydayRows...) {
			want := source.Rows(strings.ReplaceAll(query, "replica.", "app."))
			for deadline := time.Now().Add(5 * harness.Timeout); ; time.Sleep(time.Second) {
				k.supervise()
				rows, err := ask(query)
				if d := (harness.Result{Rows: rows}).Diff(want); d == "" {
					break
				} else if time.Now().After(deadline) || k.Failed() {
					k.Fatalf("%s: %s, %v", query, d, err)
				}
			}
		}
		if *soakUnstaged && i == 0 { // the journal has no key, so it has shown any change that was lost or repeated
			continue
		}
		// No row's counter passes the source's, so this many different ones are all of them.
		transfers := source.Rows("SELECT SUM(version) FROM app.debit")[0][0]
		for table, identity := range map[string]string{"debit": "version * 10000 + id", "credit": "version * 10000 + id", "journal": "_metadata_sequence"} {
			rows, err := ask("SELECT COUNT(*), COUNT(DISTINCT " + identity + ") FROM staging." + table + "_log WHERE _metadata_read_method = '" + source.LogMethod() + "'")
			if harness.Must(k.T, err); !slices.Equal(rows[0], []string{transfers, transfers}) {
				k.Errorf("of %s changes to %s, staging has %s, and %s different ones", transfers, table, rows[0][0], rows[0][1])
			}
		}
	}
	for _, m := range []*member{k.members[0], k.witness} { // which ends the alarm that its many resyncs have raised
		m.Do("backfill", "app.churn", "app.credit")
	}
	k.judgeUsage()
	for _, m := range k.all() {
		m.Await(m.role+" is healthy", func() bool { k.supervise(); return m.Try("status", "--check").Code == 0 })
	}
	for _, m := range k.all() {
		harness.Must(k.T, m.daemon.Process.Signal(syscall.SIGTERM))
		if <-m.ended; m.daemon.ProcessState.ExitCode() != 0 {
			k.Errorf("%s did not stop cleanly", m.role)
		}
		log := m.Log.String()
		k.counts["sessions"] += strings.Count(log, following)
		k.counts["takeovers"] += strings.Count(log, takingOver)
		k.counts["fencings"] += strings.Count(log, fenced)
		k.judgeBackfills(log)
		harness.Lacks(k.T, log, "dead letter", "cuts that the warehouse needs")
	}
	for _, trouble := range k.troubles() {
		if k.counts[trouble.name] == 0 {
			k.Errorf("it was too short for any %s", trouble.name)
		}
	}
	for _, what := range append(looks[:], "sessions", "takeovers", "takeovers from a frozen leader", "fencings", "changes of partitions", "backfills of everyday tables") {
		if k.counts[what] == 0 {
			k.Errorf("there were no %s", what)
		}
	}
	harness.Must(k.T, filepath.WalkDir(k.disk, func(path string, e fs.DirEntry, err error) error {
		temporary := strings.Contains(path, "uploads/") || strings.Contains(path, ".tmp") || strings.Contains(path, change.Layout("").Intents())
		if err == nil && !e.IsDir() && (temporary || e.Name()[0] == '.') {
			k.Errorf("%s is left", path)
		}
		return err
	}))
}
