package bigquery

import (
	"errors"
	"strings"
	"testing"

	"millrace/change"
	"millrace/merger/warehouse"
)

func TestCulpritsOfAScript(t *testing.T) {
	var tables []*table
	statements := []string{"BEGIN TRANSACTION"}
	for _, name := range []string{"a", "ab", "c"} {
		c := &warehouse.Change{Source: change.Name{Table: name}, Replica: warehouse.Table{Name: change.Name{Schema: "d", Table: name}}, Staging: warehouse.Staging{Name: change.Name{Schema: "d_log", Table: name}}}
		tables = append(tables, &table{Change: c})
		statements = append(statements, "MERGE\n"+quoteTable(c.Replica.Name))
	}
	for message, want := range map[string]string{
		"Query error: Name v not found inside r at [4:1]":           "ab",
		"Invalid value: Bad int64 value at [1:9] at [7:20]":         "c",
		"Not found: Table p:d_log.a was not found in location US":   "a",
		"Query error: Transaction is refused on table d.c at [1:1]": "c",
		"Resources exceeded during query execution":                 "a ab c",
		"Refused at [99999999999999999999:1]":                       "a ab c",
	} {
		var names []string
		for _, culprit := range culprits(strings.Join(statements, statementEnd), errors.New(message), tables) {
			names = append(names, culprit.Source.Table)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%q is put down to %q, want %q", message, got, want)
		}
	}
}
