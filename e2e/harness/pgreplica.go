package harness

import (
	"strings"
	"testing"

	"millrace/internal/pgtest"
)

// NewPostgresReplica returns one that merges into a new database of PostgreSQL's.
func NewPostgresReplica(t *testing.T, s Source, args ...string) *Replica {
	t.Helper()
	database := pgtest.NewScratch(t)
	r := NewReplica(t, s, append(args, "--warehouse="+database.URL())...)
	r.Warehouse, r.Env = database, []string{"MILLRACE_WAREHOUSE_PASSWORD=" + pgtest.Password}
	return r
}

// InWarehouse runs a script there as the superuser, and gives the rows of its last statement as a:b c:d.
func (r *Replica) InWarehouse(script string) string {
	r.T.Helper()
	rows, err := r.Warehouse.Rows(script)
	Must(r.T, err)
	var lines []string
	for _, values := range rows {
		lines = append(lines, strings.Join(values, ":"))
	}
	return strings.Join(lines, " ")
}

// ExpectInWarehouse asserts what InWarehouse gives.
func (r *Replica) ExpectInWarehouse(script, want string) {
	r.T.Helper()
	if got := r.InWarehouse(script); got != want {
		r.T.Fatalf("%s gave %q, want %q", script, got, want)
	}
}
