package stream

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/deadletter"
)

// ErrOutside refuses a path that is not among a stream's files.
var ErrOutside = errors.New("the path must lie under the stream's prefix")

// within turns a path below the prefix into an object's name.
func (s *Stream) within(path string) (string, error) {
	if clean := strings.TrimSuffix(path, "/"); path != "" && (!fs.ValidPath(clean) || strings.Contains("/"+clean, "/.") || strings.ContainsAny(path, "\\\x00")) {
		return "", ErrOutside
	}
	return s.Config.Prefix.Root() + path, nil
}

// Folder lists, in order, what a folder below the prefix holds. The names of folders end with a slash.
func (s *Stream) Folder(ctx context.Context, path string) ([]string, error) {
	if path != "" {
		path = strings.TrimSuffix(path, "/") + "/"
	}
	folder, err := s.within(path)
	if err != nil {
		return nil, err
	}
	names, err := s.bucket.Children(ctx, folder)
	shown := []string{}
	for _, name := range names {
		if name = strings.TrimPrefix(name, folder); !strings.HasPrefix(name, ".") {
			shown = append(shown, name)
		}
	}
	return shown, Explain(s.Config, err)
}

// Record is one of a file's, with its values cut short if they are long. A NULL is nil.
type Record struct {
	Time       string    `json:"source_timestamp"`
	ChangeType string    `json:"change_type"`
	Columns    []string  `json:"columns"`
	Values     []*string `json:"values"`
	// These describe the file in which a search has found it.
	Path     string `json:"path,omitempty"`
	Backfill bool   `json:"backfill,omitempty"`
}

func (s *Stream) shortValue(text string, t change.Type) *string {
	const longest = 500
	return new(fmt.Sprintf("%.*s", longest, row.Spell(text, t, s.Config.Source.Dialect == change.MySQL)))
}

// Records reads some of a file's, and reports whether it has more.
func (s *Stream) Records(ctx context.Context, path string, skip, count int) (records []Record, more bool, _ error) {
	name, err := s.within(path)
	if err != nil {
		return nil, false, err
	}
	file, err := s.bucket.Open(ctx, name)
	if err != nil {
		return nil, false, Explain(s.Config, err)
	}
	defer file.Close()
	for e, err := range avro.Events(name, file, 2*avro.MaxRow, nil) {
		if err = errors.Join(err, ctx.Err()); err != nil || len(records) == count {
			return records, true, err
		} else if skip--; skip >= 0 {
			continue
		}
		r := Record{Time: e.Envelope.Get("source_timestamp").Text, ChangeType: e.Source.Get("change_type").Text}
		for _, f := range e.Payload {
			var value *string
			if !f.Null {
				value = s.shortValue(f.Text, f.Column.Type)
			}
			r.Columns, r.Values = append(r.Columns, f.Column.Name), append(r.Values, value)
		}
		records = append(records, r)
	}
	return records, false, nil
}

// Queue is the stream's dead letters'.
func (s *Stream) Queue() deadletter.Queue {
	if s.queue != nil {
		return deadletter.Queue{Bucket: s.queue, Folder: s.Config.DLQ}
	}
	return deadletter.Queue{Bucket: s.bucket, Folder: s.Config.DLQ}
}
