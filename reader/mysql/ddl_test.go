package mysql

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// ddlCase is one paragraph of a file in testdata/ddl.
type ddlCase struct {
	title             string
	given, statements []string
	want              []string
}

func parseDDLCases(t *testing.T, path string) (cases []ddlCase) {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for paragraph := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
		var c ddlCase
		for line := range strings.SplitSeq(paragraph, "\n") {
			if title, ok := strings.CutPrefix(line, "# "); ok {
				c.title = title
			} else if statement, ok := strings.CutPrefix(line, "> "); ok {
				c.statements = append(c.statements, statement)
			} else if c.statements == nil {
				c.given = append(c.given, line)
			} else {
				c.want = append(c.want, line)
			}
		}
		if c.title == "" || c.want == nil {
			t.Fatalf("%s has a case without a title, a statement or an outcome:\n%s", path, paragraph)
		}
		cases = append(cases, c)
	}
	return cases
}

func (c ddlCase) run(t *testing.T) {
	source, sink := newScriptedSource(), new(eventSink)
	if err := source.capture(t.Context(), sink, c.given); err != nil {
		t.Fatal(err)
	}
	// Otherwise a case that expects a resync would pass whatever its statement does.
	if len(sink.checkpoint.Pending) > 0 {
		t.Fatalf("the given tables were not understood: %+v", sink.checkpoint.Pending)
	}
	before := sink.schemas
	if err := source.capture(t.Context(), sink, c.statements); err != nil {
		t.Fatal(err)
	}
	if got := sink.outcome(before); !slices.Equal(got, c.want) {
		t.Errorf("%s\ngot:\n%s\nwant:\n%s", strings.Join(c.statements, "\n"), strings.Join(got, "\n"), strings.Join(c.want, "\n"))
	}
}

func TestDDL(t *testing.T) {
	paths, err := filepath.Glob("testdata/ddl/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("there are no cases: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			for _, c := range parseDDLCases(t, path) {
				t.Run(c.title, c.run)
			}
		})
	}
}
