package iceberg_test

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"millrace/change"
	"millrace/e2e/harness"
)

// quick are the cases that run under -short.
var quick = regexp.MustCompile(`/(times|numbers|renames)$`)

var plainName = regexp.MustCompile(`^\w+$`)

// follow has verify prove each table, and DuckDB read all values of the ones that it can name.
func follow(c harness.Case, t *testing.T) {
	if !quick.MatchString(t.Name()) {
		harness.Slow(t)
	}
	s, r := c.Prove(t, newReplica)
	type proved struct {
		change.Name
		Rows int
	}
	var proof struct{ Tables []proved }
	harness.Must(t, json.Unmarshal([]byte(r.Do("verify", "--json", "--source", s.URL()).Stdout), &proof))
	for _, table := range proof.Tables {
		alike := func(other proved) bool {
			return other.Name != table.Name && strings.EqualFold(other.String(), table.String())
		}
		if !plainName.MatchString(table.Schema+table.Table) || slices.ContainsFunc(proof.Tables, alike) {
			continue
		}
		rows, err := read(t, "duckdb", folderOf(r), "SELECT count(*) FILTER (NOT _metadata_deleted), sum(hash(whole_row)) FROM "+table.String()+" whole_row")
		if err != nil || rows[0][0] != strconv.Itoa(table.Rows) {
			t.Errorf("DuckDB reads %v of the %d rows of %s: %v", rows, table.Rows, table.Name, err)
		}
	}
}

func TestMySQLCases(t *testing.T) {
	t.Parallel()
	harness.EachMySQLCase(t, follow)
}

func TestPostgresCases(t *testing.T) {
	t.Parallel()
	harness.EachPostgresCase(t, follow)
}
