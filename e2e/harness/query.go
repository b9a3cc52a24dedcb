package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"millrace/internal/mysqltest"
)

// Result is a query's rows as text, and which of its columns are numbers.
type Result struct {
	Rows    [][]string
	numeric map[int]bool
}

// Query runs a SELECT on the replica.
func (r *Replica) Query(query string) Result {
	r.T.Helper()
	res, err := r.TryQuery(query)
	if err != nil {
		r.T.Fatalf("%s: %v", query, err)
	}
	return res
}

// TryQuery runs one that may fail.
func (r *Replica) TryQuery(query string) (Result, error) {
	if r.Warehouse != nil {
		rows, err := r.Warehouse.Rows(query)
		return Result{Rows: rows}, err
	}
	o := r.Try("query", "--format", "jsonl", query)
	if o.Code != 0 {
		return Result{}, errors.New(o.Stderr)
	}
	return ParseResult(r.T, o.Stdout), nil
}

// Rows returns the rows of a SELECT on the replica.
func (r *Replica) Rows(query string) [][]string {
	r.T.Helper()
	return r.Query(query).Rows
}

// ParseResult reads the output of millrace query --format jsonl.
func ParseResult(t *testing.T, text string) Result {
	t.Helper()
	res := Result{numeric: map[int]bool{}}
	for line := range strings.Lines(text) {
		decoder := json.NewDecoder(strings.NewReader(line))
		decoder.UseNumber()
		_, err := decoder.Token()
		Must(t, err)
		var row []string
		for decoder.More() {
			_, err := decoder.Token()
			Must(t, err)
			var value any
			Must(t, decoder.Decode(&value))
			switch value.(type) {
			case nil:
				value = mysqltest.Null
			case json.Number:
				res.numeric[len(row)] = true
			}
			row = append(row, fmt.Sprint(value))
		}
		res.Rows = append(res.Rows, row)
	}
	return res
}

// Value returns the first value of a query's first row.
func (r *Replica) Value(query string) string {
	r.T.Helper()
	return r.Rows(query)[0][0]
}

// Expect asserts that a query gives one value.
func (r *Replica) Expect(query, want string) {
	r.T.Helper()
	if got := r.Value(query); got != want {
		r.T.Fatalf("%s gave %s, want %s", query, got, want)
	}
}

// Diff says how a result differs from the source's rows, in any order. Numbers
// are compared by their exact value, and all else by its text.
func (res Result) Diff(source [][]string) string {
	canonical := func(rows [][]string) (lines []string) {
		for _, row := range rows {
			row = slices.Clone(row)
			for i, v := range row {
				if n, ok := new(big.Rat).SetString(v); ok && res.numeric[i] {
					row[i] = n.RatString()
				}
			}
			lines = append(lines, fmt.Sprintf("%q", row))
		}
		slices.Sort(lines)
		return lines
	}
	want, got := canonical(source), canonical(res.Rows)
	for i := range max(len(want), len(got)) {
		if i >= len(want) || i >= len(got) || want[i] != got[i] {
			a, b, same := strings.Join(want[i:min(i+1, len(want))], ""), strings.Join(got[i:min(i+1, len(got))], ""), 0
			for same < min(len(a), len(b)) && a[same] == b[same] {
				same++
			}
			from := max(0, same-100)
			return fmt.Sprintf("%d rows against %d; in row %d from byte %d:\n source: %.300s\nreplica: %.300s", len(want), len(got), i, from, a[from:], b[from:])
		}
	}
	return ""
}

// Equal asserts that a query gives the same rows on both sides.
func (r *Replica) Equal(s Source, query string) {
	r.T.Helper()
	if d := r.Query(query).Diff(s.Rows(query)); d != "" {
		r.T.Fatalf("%s: %s", query, d)
	}
}

// BecomesEqual waits for that, while a daemon runs.
func (r *Replica) BecomesEqual(s Source, query string) {
	r.T.Helper()
	r.Await(query+" is the same on both sides", func() bool {
		res, err := r.TryQuery(query)
		return err == nil && res.Diff(s.Rows(query)) == ""
	})
}
