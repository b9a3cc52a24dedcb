package postgres

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"millrace/change"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// Staging is the table that users query, and later segments that inherit from it. New rows go to the last.
// A segment that has expired is dropped whole, so staging takes no more room than its retention needs.

// segment has its size as of its last ANALYZE.
type segment struct {
	name  change.Name
	pages int64
}

const (
	// A new segment is begun once the last has this many pages, which is 64 MB, and that share of all.
	segmentPages, segmentShare = 8192, 16
	// analyzeRows is how many new rows the planner must be told of.
	analyzeRows = 10_000
)

// selectors are the columns by which merges find a staging table's rows.
func selectors(s *warehouse.Staging) []string {
	if slices.ContainsFunc(s.Columns, func(c warehouse.Column) bool { return c.Name == warehouse.RoundColumn }) {
		return []string{warehouse.SequenceColumn, warehouse.RoundColumn}
	}
	return []string{warehouse.SequenceColumn}
}

func indexes(s *warehouse.Staging, table change.Name) (statements []string) {
	for _, column := range selectors(s) {
		name := "_millrace_" + digest(table.String(), column)
		statements = append(statements, fmt.Sprintf("CREATE INDEX %s ON %s (%s) WHERE %[3]s IS NOT NULL", name, quoteTable(table), column))
	}
	return statements
}

func (tx *tx) alterStaging(c *warehouse.Change) error {
	s, alter := &c.Staging, "ALTER TABLE "+quoteTable(c.Staging.Name)
	switch {
	case s.Drop:
		return tx.dropStaging(s)
	case s.Columns == nil:
		return nil
	case s.Create && tx.relations[s.Name] != nil:
		return &change.Problem{Cause: s.Name.String() + " is left from an earlier stream", Fix: "drop that table and " + c.Replica.Name.String() + ", or rename them"}
	case s.Create:
		return tx.create(s.Name, c.Source, s.Columns)
	case tx.relations[s.Name] == nil:
		return errGone(s.Name)
	}
	var statements []string
	for _, r := range s.Rename {
		statements = append(statements, alter+" RENAME COLUMN "+quoteName(r.From)+" TO "+quoteName(r.To))
	}
	for _, r := range s.Widen {
		if name := quoteName(r.To.Name); plainType(r.From.Type) != plainType(r.To.Type) {
			statements = append(statements, alter+" ALTER COLUMN "+name+" TYPE "+plainType(r.To.Type)+" USING "+dialect{}.Convert(name, r.From, r.To))
		}
	}
	for i, column := range s.Add {
		statements = append(statements, alter+" ADD COLUMN "+declare(i, column))
	}
	return tx.alter(s.Name, statements...)
}

func (tx *tx) dropStaging(s *warehouse.Staging) error {
	if tx.relations[s.Name] == nil {
		return nil
	}
	segments := sqlplan.List(tx.relations[s.Name].segments, func(_ int, s segment) string { return quoteTable(s.name) })
	if err := tx.alter(s.Name, "DROP TABLE "+segments); err != nil {
		return err
	}
	return tx.dropStrays(s)
}

func segmentPrefix(staging change.Name) string { return "staging_" + digest(staging.String()) + "_" }

// segmentName has a number that is so much greater than the last segment's. That of the table itself is 0.
func (r *relation) segmentName(after int) change.Name {
	prefix, number := segmentPrefix(r.segments[0].name), 0
	if last := len(r.segments) - 1; last > 0 {
		number, _ = strconv.Atoi(r.segments[last].name.Table[len(prefix):][:9]) // this function has made it
	}
	return change.Name{Schema: ownSchema, Table: fmt.Sprintf("%s%09d", prefix, number+after)}
}

func analyze(s *warehouse.Staging, table change.Name) []string {
	return []string{"SET LOCAL default_statistics_target = 10", "ANALYZE (SKIP_LOCKED) " + quoteTable(table) + " (" + strings.Join(selectors(s), ", ") + ")"}
}

// lastSegment begins a new one if it is time. That has no indexes yet.
func (tx *tx) lastSegment(s *warehouse.Staging) (_ change.Name, fresh bool, _ error) {
	if s.Transient { // which is read whole, and needs none
		return s.Name, false, tx.exec("CREATE TEMP TABLE " + quoteTable(s.Name) + " (" + sqlplan.List(warehouse.WithMetadata(s.Columns), declare) + ") ON COMMIT DROP")
	}
	r, total := tx.relations[s.Name], int64(0)
	for _, segment := range r.segments {
		total += segment.pages
	}
	last := r.segments[len(r.segments)-1]
	// Indexes are built faster than they are added to, so a large load has a segment of its own unless that would be a small share.
	if r.fresh || last.pages < max(segmentPages, total/segmentShare) && (!isLarge(s.Loads) || total > segmentShare*segmentPages) {
		return last.name, r.fresh, nil
	}
	next := r.segmentName(1)
	r.segments = append(r.segments, segment{name: next})
	return next, true, tx.exec("CREATE TABLE " + quoteTable(next) + " () INHERITS (" + quoteTable(s.Name) + ")")
}

func (tx *tx) load(c *warehouse.Change) error {
	s := &c.Staging
	if err := tx.exec(renderer(c).StagingRows(s)...); err != nil || len(s.Loads) == 0 && !s.Create {
		return err
	}
	into, fresh, err := tx.lastSegment(s)
	var rows int64
	for loads := s.Loads; len(loads) > 0 && err == nil; {
		alike := 1
		for alike < len(loads) && slices.Equal(loads[alike].Columns, loads[0].Columns) {
			alike++
		}
		var copied int64
		copied, err = tx.copy(s, into, loads[:alike])
		rows, loads = rows+copied, loads[alike:]
	}
	if err == nil && fresh {
		err = tx.exec(indexes(s, into)...)
	}
	if err != nil || rows < analyzeRows {
		return err
	}
	return tx.exec(analyze(s, into)...)
}

// expire drops the segments that have only expired rows, and deletes from the others. A reader of staging only delays the drop.
func (tx *tx) expire(c *warehouse.Change, e warehouse.Expire) error {
	if err := tx.lookUp(c.Staging.Name); err != nil { // a load may have added a segment
		return err
	}
	r, segments := renderer(c), tx.relations[c.Staging.Name].segments
	last := segments[len(segments)-1].name
	for _, s := range segments {
		var gone bool
		var err error
		if s.name != last && !e.Backfills && e.Origins == nil {
			gone, err = tx.dropSegment(c, e, s.name, last)
		}
		if err == nil && !gone {
			err = tx.exec(r.Expire(e, "ONLY "+quoteTable(s.name))...)
		}
		if err != nil {
			return err
		}
	}
	return tx.dropStrays(&c.Staging)
}

// dropSegment reports whether it has. The deletes that must stay move to the last segment.
func (tx *tx) dropSegment(c *warehouse.Change, e warehouse.Expire, name, last change.Name) (bool, error) {
	only := "ONLY " + quoteTable(name)
	rows, err := tx.rows(fmt.Sprintf("SELECT pg_relation_size(%s) > 0 AND NOT EXISTS (SELECT FROM %s WHERE NOT COALESCE(%s <= %d, FALSE))", quoteText(quoteTable(name)), only, e.By, e.Through))
	if err != nil || rows[0][0] != "t" {
		return false, err
	}
	if err := tx.lock(name); code(err) == lockNotAvailable {
		return false, nil
	} else if err != nil {
		return false, err
	}
	statements := []string{"DROP TABLE " + quoteTable(name)}
	if name == c.Staging.Name {
		statements = []string{"TRUNCATE " + only}
	}
	if names := sqlplan.Names(dialect{}, warehouse.WithMetadata(c.Staging.Columns)); e.Forget != nil {
		statements = slices.Insert(statements, 0, fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s WHERE %s", quoteTable(last), names, only, warehouse.DeletedColumn))
	}
	return true, tx.exec(statements...)
}
