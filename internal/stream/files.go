package stream

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/cuts"
	"millrace/writer"
)

const (
	// A page ends at the first cut after which it has pageItems, or has taken pageTime.
	pageItems = 100
	pageTime  = time.Second
	// mostChanges is how many a search shows of one cut.
	mostChanges = 1000
)

// File is one that capture has written.
type File struct {
	change.Name
	// Path is below the prefix. It is empty for a file of partial rows, which lies outside it.
	Path     string    `json:"path,omitempty"`
	Time     time.Time `json:"time"`
	Backfill bool      `json:"backfill"`
	Rows     int64     `json:"rows"`
	Size     int64     `json:"size"`
}

// FilePage has files, the newest first.
type FilePage struct {
	Files []File `json:"files"`
	// Next is the cut that the next page begins with, or 0 if there is none.
	Next int64 `json:"nextPageToken,omitempty,string"`
}

// Files lists those of a table, or of all if its name is empty. It goes back in time from a cut, or from the latest if that is 0.
func (s *Stream) Files(ctx context.Context, table change.Name, from int64) (page FilePage, err error) {
	page.Files = []File{}
	page.Next, err = s.walkBack(ctx, from, func(cut *change.Cut) (full bool, _ error) {
		for _, f := range slices.Backward(cut.Files) {
			if !f.Keys && (table == change.Name{} || table == f.Table) {
				page.Files = append(page.Files, File{f.Table, s.pathOf(&f), cut.Time, f.Backfill, f.Rows, f.Size})
			}
		}
		return len(page.Files) >= pageItems, nil
	})
	return page, err
}

func (s *Stream) pathOf(f *change.File) string {
	if f.Hidden() {
		return ""
	}
	return strings.TrimPrefix(f.Name, s.Config.Prefix.Root())
}

func (s *Stream) cuts() cuts.Store { return cuts.Store{Bucket: s.bucket, Layout: s.Config.Prefix} }

// walkBack visits cuts until a page is full or its time is up, and returns the number of the next. That is 0 once the oldest has been visited.
func (s *Stream) walkBack(ctx context.Context, from int64, visit func(*change.Cut) (full bool, _ error)) (next int64, _ error) {
	if from == 0 {
		latest, err := writer.LatestCut(ctx, s.bucket, s.Config.Prefix, s.monitor.latestCut())
		if latest == nil {
			return 0, Explain(s.Config, err)
		}
		from = latest.Number
	}
	for began := time.Now(); from > 0; from-- {
		cut, err := s.cuts().Read(ctx, from)
		if cut == nil {
			return 0, Explain(s.Config, err)
		}
		if full, err := visit(cut); full || err != nil || time.Since(began) > pageTime {
			return from - 1, Explain(s.Config, err)
		}
	}
	return 0, nil
}

// RowSearch asks for the changes of the rows that have some values, which are usually those of a key.
type RowSearch struct {
	change.Name
	// Values are by column, and are spelt as a Record's.
	Values map[string]string `json:"values"`
	From   int64             `json:"pageToken,omitempty,string"`
}

// ChangePage has a row's changes, the newest first.
type ChangePage struct {
	Records []Record `json:"records"`
	// Searched counts the rows that were read. Skipped counts the files that are gone, cannot be read, or lack a column.
	Searched int64 `json:"searched_rows"`
	Skipped  int   `json:"skipped_files"`
	// Omitted counts the matches past the most that a page has.
	Omitted int64 `json:"omitted_records"`
	Next    int64 `json:"nextPageToken,omitempty,string"`
}

// FindRow searches a table's files. Those stay complete where staging is not kept, or is in a warehouse that bills each query.
func (s *Stream) FindRow(ctx context.Context, search RowSearch) (page ChangePage, err error) {
	page.Records = []Record{}
	page.Next, err = s.walkBack(ctx, search.From, func(cut *change.Cut) (full bool, _ error) {
		for _, f := range slices.Backward(cut.Files) {
			if f.Table != search.Name || f.Keys || f.Copies {
				continue
			}
			if err := s.searchFile(ctx, cut, &f, search.Values, &page); cuts.Unreadable(err) {
				page.Skipped++
			} else if err != nil {
				return false, err
			}
		}
		return len(page.Records) >= pageItems, nil
	})
	return page, err
}

func (s *Stream) searchFile(ctx context.Context, cut *change.Cut, f *change.File, values map[string]string, page *ChangePage) error {
	var columns []change.Column
	if avro.IsLines(f.Name) && f.Schema == nil { // JSON does not say what its columns are
		schemas, err := s.cuts().Schemas(ctx, cut)
		at := slices.IndexFunc(schemas, func(t *change.Table) bool { return t.Name == f.Table })
		if err != nil {
			return err
		} else if at < 0 {
			return avro.ErrOtherColumns
		}
		columns = schemas[at].Columns
	}
	var found []Record
	err := s.cuts().Scan(ctx, f, columns, func(b *row.Batch, columns []change.Column) error {
		matches, err := matcher(b, columns, values, s.Config.Source.Dialect)
		for i := 0; i < b.Rows && err == nil; i++ {
			if !matches(i) {
				continue
			} else if len(page.Records)+len(found) < mostChanges {
				found = append(found, s.recordOf(b, i, columns, f))
			} else {
				page.Omitted++
			}
		}
		page.Searched += int64(b.Rows)
		return err
	})
	if err == nil {
		slices.Reverse(found)
		page.Records = append(page.Records, found...)
	}
	return err
}

// matcher returns a test of whether a row of a batch has some values.
func matcher(b *row.Batch, columns []change.Column, values map[string]string, dialect change.Dialect) (func(int) bool, error) {
	var places []int
	var wanted []row.Vector
	for name, text := range values {
		at := slices.IndexFunc(columns, func(c change.Column) bool { return c.Name == name })
		if at < 0 {
			return nil, avro.ErrOtherColumns
		}
		var value row.Vector
		if exact, ok := row.Coerce(text, columns[at].Type, dialect == change.MySQL); !ok || value.AddText(exact, columns[at].Type) != nil {
			return nil, &change.Problem{Cause: fmt.Sprintf("that is not a value of the column %s (%s)", name, columns[at].TypeName()), Fix: "type it as a file shows it"}
		}
		places, wanted = append(places, at), append(wanted, value)
	}
	return func(i int) bool {
		for n, at := range places {
			if b.Payload[at].Null[i] || row.Compare(&b.Payload[at], i, &wanted[n], 0, columns[at].Type) != 0 {
				return false
			}
		}
		return true
	}, nil
}

func (s *Stream) recordOf(b *row.Batch, i int, columns []change.Column, f *change.File) Record {
	r := Record{Time: b.SourceTime.Text(i, change.Type{Kind: change.Timestamp}), ChangeType: string(b.ChangeType.Bytes(i)), Path: s.pathOf(f), Backfill: f.Backfill}
	for at, c := range columns {
		var value *string
		if !b.Payload[at].Null[i] {
			value = s.shortValue(b.Payload[at].Text(i, c.Type), c.Type)
		}
		r.Columns, r.Values = append(r.Columns, c.Name), append(r.Values, value)
	}
	return r
}
