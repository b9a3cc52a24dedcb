package bigquery

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/change"
	"millrace/merger/warehouse"
)

// refuses reports whether BigQuery would answer the same again, however long one waited.
func refuses(err error) bool {
	return change.IsProblem(err) || !passing(err) && reason(err) != "quotaExceeded"
}

// reject puts a refusal down to some tables. Any other error stays as it is.
func reject(err error, tables ...*table) error {
	if !refuses(err) {
		return err
	} else if !change.IsProblem(err) {
		err = &change.Problem{
			Cause: "BigQuery refuses the merge", Err: err,
			Fix: "correct what BigQuery names, such as a table that was altered by hand; nothing is lost, and the merge is tried again",
		}
	}
	if len(tables) == 0 {
		return err
	}
	rejection := &warehouse.RejectedTables{Err: err}
	for _, t := range tables {
		rejection.Tables = append(rejection.Tables, t.Source)
	}
	return rejection
}

// errorLine finds the line of a script that an error is about. The last that it gives is the statement's.
var errorLine = regexp.MustCompile(`(?s)^.*\bat \[(\d+):\d+\]`)

// culprits are the tables that a script's failure points to: those of the statement at its
// position, or else those that it names, or else all. A wrong guess costs one more attempt.
func culprits(sql string, err error, tables []*table) []*table {
	statement := ""
	if found := errorLine.FindStringSubmatch(err.Error()); found != nil {
		line, _ := strconv.Atoi(found[1]) // one that is too large finds no statement
		for s := range strings.SplitSeq(sql, statementEnd) {
			if line -= 1 + strings.Count(s, "\n"); line <= 0 {
				statement = s
				break
			}
		}
	}
	for _, mentions := range []func(change.Name) bool{
		func(name change.Name) bool { return strings.Contains(statement, quoteTable(name)) },
		func(name change.Name) bool {
			return regexp.MustCompile(`\b` + regexp.QuoteMeta(name.String()) + `\b`).MatchString(err.Error())
		},
	} {
		named := slices.DeleteFunc(slices.Clone(tables), func(t *table) bool { return !mentions(t.Replica.Name) && !mentions(t.Staging.Name) })
		if len(named) > 0 {
			return named
		}
	}
	return tables
}
