package harness

import (
	"os"
	"path/filepath"
	"regexp"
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
	Values         bool
	postgres, load bool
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
		case "-- load":
			c.load = true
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

var selectsIntoTable = regexp.MustCompile(`CREATE (TEMPORARY )?TABLE [^;]*SELECT`)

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
	if s.Old && slices.Contains(c.needs, "not 5.7") {
		t.Skip("MySQL 5.7 lacks something that the case needs")
	} else if s.Old && selectsIntoTable.MatchString(strings.Join(c.Steps, "")) { // which it refuses with GTIDs
		s = MySQL(t, false)
	}
	version, _, _ := strings.Cut(s.Rows("SELECT VERSION()")[0][0], "-")
	for _, need := range c.needs {
		flavour, least, _ := strings.Cut(need, " ")
		if flavour == "MySQL" && (s.MariaDB || version < least) || flavour == "MariaDB" && !s.MariaDB {
			t.Skipf("the case needs %s; make test-all runs it", need)
		}
	}
	return s
}

// FollowLog replicates the case from the log in two ways: at every sync, and late, when all its steps have run.
func (c Case) FollowLog(t *testing.T) {
	s := c.Source(t)
	steps := c.Steps
	if c.postgres { // whose log has no CREATE TABLE, so that a table is always backfilled first
		runStep(s, steps[0])
		steps = steps[1:]
	}
	late := c.newReplica(s)
	late.Sync()
	ways := map[string]*Replica{"late": late}
	var prompt *Replica
	if len(steps) > 1 { // with one step the two ways are the same
		prompt = c.newReplica(s)
		prompt.Sync()
		ways["at every sync"] = prompt
	}
	for _, step := range steps {
		runStep(s, step)
		if prompt != nil {
			c.CheckResyncs(t, prompt.SyncEvents())
		}
	}
	c.CheckResyncs(t, late.SyncEvents())
	c.compare(s, ways)
	late.Do("verify", "--source", s.URL())
}

// UnderLoad runs the steps of a case that asks for it beside transfers, and kills the daemon after each.
func (c Case) UnderLoad(t *testing.T) {
	if Slow(t); !c.load {
		t.Skip("the case does not ask for it")
	}
	s, steps := c.Source(t), c.Steps
	b := NewBank(s, 50)
	if c.postgres {
		runStep(s, steps[0])
		steps = steps[1:]
	}
	r := c.newReplica(s)
	r.Sync()
	c.CheckResyncs(t, r.EventsDuring(func() {
		stop := b.Run(2)
		for _, step := range steps {
			d := r.Start()
			runStep(s, step)
			d.Kill()
			r.KillOften(1, func() { r.Expect(BankTotal, "0") })
		}
		stop()
		r.Sync()
	}))
	c.compare(s, map[string]*Replica{"under load": r})
	b.ExactlyOnce(r)
}

// Backfill replicates what the case leaves behind in two ways: in chunks of the default size, and in tiny ones.
func (c Case) Backfill(t *testing.T) {
	if !c.Values { // the verify at the end of FollowLog reads the same tables
		Slow(t)
	}
	s := c.Source(t)
	for _, step := range c.Steps {
		runStep(s, step)
	}
	// Chunks of one row put a bound on every key, unless that would make thousands.
	rows := 1
	if strings.Contains(c.Steps[0], "RECURSIVE") || strings.Contains(strings.Join(c.Steps, ""), "generate_series") {
		rows = 499
	}
	tiny := c.newReplica(s)
	tiny.Sync("--backfill-chunk-rows", strconv.Itoa(rows))
	ways := map[string]*Replica{"by tiny chunks": tiny}
	if !testing.Short() {
		ways["by backfill"] = c.newReplica(s)
		ways["by backfill"].Sync()
	}
	c.compare(s, ways)
}

func (c Case) newReplica(s Source) *Replica {
	r := NewReplica(s.T, s, c.Args...)
	r.Env = []string{"GOGC=400"} // the cases start over a thousand processes, and this spares each its first collections
	return r
}

func runStep(s Source, step string) {
	s.T.Helper()
	if strings.TrimSpace(step) != "" {
		s.Exec("%s", step)
	}
}

// compare asserts that each of the case's queries gives the source's rows in each replica.
func (c Case) compare(s Source, ways map[string]*Replica) {
	s.T.Helper()
	if len(c.queries) == 0 {
		s.T.Fatal("the case compares nothing")
	}
	for _, q := range c.queries {
		want := s.Rows(q[0])
		for way, r := range ways {
			if d := r.Query(q[1]).Diff(want); d != "" {
				s.T.Errorf("%s: %s: %s", way, q[1], d)
			}
		}
	}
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

// Prove follows the case at every sync into some kind of warehouse, and has verify prove each table.
func (c Case) Prove(t *testing.T, newReplica NewFunc) (Source, *Replica) {
	s := c.Source(t)
	r := newReplica(t, s, c.Args...)
	for i, step := range c.Steps {
		first := i == 0 && s.Postgres != nil // whose log has no CREATE TABLE
		if i == 0 && !first {
			r.Sync()
		}
		runStep(s, step)
		if events := r.SyncEvents(); !first {
			c.CheckResyncs(t, events)
		}
	}
	r.Do("verify", "--source", s.URL())
	return s, r
}
