package harness

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"millrace/change"
)

// Case is a case of testdata/cases, whose README gives the notation.
type Case struct {
	Steps   []string
	queries [][2]string // the source's, and the replica's
	needs   []string
	// resyncs are the tables that may be backfilled, and Args more settings.
	resyncs, Args []string
	// Values is true for a case of values, and not of schemas.
	Values   bool
	postgres bool
}

func parseCase(text string) (c Case) {
	var step, pending string
	for line := range strings.Lines(text) {
		directive, argument, _ := strings.Cut(strings.TrimSpace(line), ": ")
		switch directive {
		case "-- sync":
			c.Steps, step = append(c.Steps, step), ""
		case "-- same":
			c.queries = append(c.queries, [2]string{argument, argument})
		case "-- source":
			pending = argument
		case "-- replica":
			c.queries = append(c.queries, [2]string{pending, argument})
		case "-- resyncs":
			c.resyncs = strings.Split(argument, ", ")
		case "-- flags":
			c.Args = strings.Fields(argument)
		case "-- needs":
			c.needs = strings.Split(argument, ", ")
		default:
			if !strings.HasPrefix(line, "--") {
				step += line
			}
		}
	}
	c.Steps = append(c.Steps, step)
	return c
}

// EachPostgresCase runs a test with each case of testdata/postgres, side by side.
func EachPostgresCase(t *testing.T, run func(Case, *testing.T)) { eachCaseIn(t, "postgres", run) }

// EachMySQLCase runs a test with each case of testdata/cases, side by side.
func EachMySQLCase(t *testing.T, run func(Case, *testing.T)) { eachCaseIn(t, "cases", run) }

func eachCaseIn(t *testing.T, folder string, run func(Case, *testing.T)) {
	paths, err := filepath.Glob("../../testdata/" + folder + "/*/*.sql")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, path := range paths {
		kind := filepath.Base(filepath.Dir(path))
		t.Run(kind+"/"+strings.TrimSuffix(filepath.Base(path), ".sql"), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(path)
			Must(t, err)
			c := parseCase(string(text))
			c.Values, c.postgres = kind == "values", folder == "postgres"
			run(c, t)
		})
	}
}

// Source leases the server that the case needs, or skips the test.
func (c Case) Source(t *testing.T) Source {
	if c.postgres {
		s := Postgres(t)
		if len(c.needs) > 0 && "PostgreSQL "+strconv.Itoa(s.Postgres.Version) < c.needs[0] {
			t.Skipf("the case needs %s; make test-all runs it", c.needs[0])
		}
		return s
	}
	needs := " " + strings.Join(c.needs, " ") + " "
	s := MySQL(t, !strings.Contains(needs, " no GTIDs "))
	version, _, _ := strings.Cut(s.Rows("SELECT VERSION()")[0][0], "-")
	for _, need := range c.needs {
		flavour, least, _ := strings.Cut(need, " ")
		if flavour == "MySQL" && (s.MariaDB || version < least) || flavour == "MariaDB" && !s.MariaDB {
			t.Skipf("the case needs %s; make test-all runs it", need)
		}
	}
	return s
}

// Run replicates the case in four ways, and compares each replica with the source.
func (c Case) Run(t *testing.T) {
	if len(c.queries) == 0 {
		t.Fatal("the case compares nothing")
	}
	s := c.Source(t)
	ways := map[string]*Replica{"at every sync": NewReplica(t, s, c.Args...), "late": NewReplica(t, s, c.Args...), "by backfill": NewReplica(t, s, c.Args...)}
	if c.postgres { // whose log has no CREATE TABLE, so that a table is always backfilled first
		s.Exec("%s", c.Steps[0])
	}
	ways["at every sync"].Sync()
	ways["late"].Sync()
	for i, step := range c.Steps {
		if c.postgres && i == 0 {
			continue
		}
		if strings.TrimSpace(step) != "" {
			s.Exec("%s", step)
		}
		c.CheckResyncs(t, ways["at every sync"].SyncEvents())
	}
	c.CheckResyncs(t, ways["late"].SyncEvents())
	ways["by backfill"].Sync()

	// Chunks of one row put a bound on every key, unless that would make thousands.
	rows := 1
	if strings.Contains(c.Steps[0], "RECURSIVE") || strings.Contains(strings.Join(c.Steps, ""), "generate_series") {
		rows = 499
	}
	ways["by tiny chunks"] = NewReplica(t, s, append(c.Args, "--backfill-chunk-rows", strconv.Itoa(rows))...)
	ways["by tiny chunks"].Sync()

	for _, q := range c.queries {
		want := s.Rows(q[0])
		for way, r := range ways {
			if d := r.Query(q[1]).Diff(want); d != "" {
				t.Errorf("%s: %s: %s", way, q[1], d)
			}
		}
	}
	ways["late"].Do("verify", "--source", s.URL())
}

// CheckResyncs fails a backfill that the case does not allow. It gives the right rows too, and would hide a missing feature.
func (c Case) CheckResyncs(t *testing.T, events Events) {
	t.Helper()
	if hidden := c.HiddenBackfills(events); len(hidden) > 0 {
		t.Errorf("the case allows no resync of these tables:\n%s", hidden)
	}
}

// HiddenBackfills returns the backfills among some events that the case does not allow.
func (c Case) HiddenBackfills(events Events) Events {
	return slices.DeleteFunc(events.Backfills(), func(e change.Event) bool {
		return slices.Contains(c.resyncs, strings.TrimPrefix(e.Table.String(), "app."))
	})
}
