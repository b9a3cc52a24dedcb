package mysql

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"millrace/change"
	"millrace/reader"
)

const (
	defaultCollation = "utf8mb4_0900_ai_ci"
	// uncapturedSchema holds the tables that the stream leaves out.
	uncapturedSchema = "uncaptured"
)

// scriptedSource is a MySQL 8.4 whose log holds only the given statements. It has no connection.
type scriptedSource struct {
	*Source
	statements []string
	session    queryEvent
}

func newScriptedSource() *scriptedSource {
	const utf8mb4 = 255
	s := &Source{now: time.Now, cfg: Config{LogicalKey: func(change.Name) []string { return nil }}}
	s.position.Usual = defaultCollation
	s.server.variables = map[string]string{"default_storage_engine": "InnoDB"}
	s.server.repertoire = repertoire{
		collations: map[uint64]string{utf8mb4: defaultCollation},
		charsetOf: map[string]string{
			defaultCollation: "utf8mb4", "utf8mb4_bin": "utf8mb4", "utf8mb4_0900_bin": "utf8mb4", "utf8mb4_tr_0900_ai_ci": "utf8mb4",
			"utf8mb3_general_ci": "utf8mb3", "latin1_swedish_ci": "latin1", "binary": "binary",
		},
		charsets: map[string]charset{
			"utf8mb4": {defaultCollation, 4}, "utf8mb3": {"utf8mb3_general_ci", 3}, "latin1": {"latin1_swedish_ci", 1}, "binary": {"binary", 1},
		},
	}
	return &scriptedSource{Source: s, session: queryEvent{
		schema: "app", mode: modeStrict, zone: "UTC", explicitTimestamps: true, client: utf8mb4, connection: utf8mb4, server: utf8mb4,
	}}
}

func (s *scriptedSource) Head(context.Context) (reader.Head, error) { return reader.Head{}, nil }

// Follow never reports a boundary, so capture starts no work that would need a server.
func (s *scriptedSource) Follow(ctx context.Context, c *reader.Capture) error {
	f := &follower{Source: s.Source, ctx: ctx, capture: c}
	for _, statement := range s.statements {
		if s.setSession(statement) {
			continue
		}
		if err := f.refreshEdges(); err != nil {
			return err
		}
		f.statements.programs = new(programs)
		event := s.session
		event.text = []byte(statement)
		if err := f.statement(&event, false); err != nil {
			return err
		}
	}
	return nil
}

// setSession applies a setting that a server would log with each later statement.
func (s *scriptedSource) setSession(statement string) bool {
	modes := map[string]uint64{"": 0, "ANSI_QUOTES": modeANSIQuotes, "NO_BACKSLASH_ESCAPES": modeNoBackslashEscapes, "REAL_AS_FLOAT": modeRealAsFloat}
	name, value, _ := strings.Cut(statement, " = ")
	value = strings.Trim(value, "'")
	switch name {
	case "SET sql_mode":
		s.session.mode = modes[value]
	case "SET time_zone":
		s.session.zone = value
	default:
		return false
	}
	return true
}

// eventSink keeps events, and what a capture resumes from. Statements write no rows.
type eventSink struct {
	reader.Sink
	events     []change.Event
	checkpoint *change.Checkpoint
	schemas    []*change.Table
}

func (s *eventSink) Event(e change.Event) error {
	s.events = append(s.events, e)
	return nil
}

func (s *eventSink) Cut(_ context.Context, checkpoint change.Checkpoint, schemas []*change.Table) error {
	s.checkpoint = &checkpoint
	if schemas != nil {
		s.schemas = schemas
	}
	return nil
}

func (s *eventSink) Link(_, _ change.Name)  {}
func (s *eventSink) Holds(change.Name) bool { return false }
func (s *eventSink) Dirty() bool            { return true }
func (s *eventSink) Wait() error            { return nil }

// capture runs statements from the sink's checkpoint. So the tables that are there already may have rows.
func (s *scriptedSource) capture(ctx context.Context, sink *eventSink, statements []string) error {
	s.statements, sink.events = statements, nil
	return reader.Run(ctx, reader.Options{
		Source: s, Sink: sink, Resume: sink.checkpoint, Schemas: sink.schemas, Interval: time.Hour,
		Selected: func(name change.Name) bool { return name.Schema != uncapturedSchema },
		Requests: func() ([]reader.Request, error) { return nil, nil },
		Report:   func(reader.Progress) {},
		Now:      time.Now, Log: slog.New(slog.DiscardHandler),
	})
}

// outcome prints the events and the resyncs of the last capture, as testdata/ddl/README.md describes.
func (s *eventSink) outcome(before []*change.Table) (lines []string) {
	schemas := map[change.Name]*change.Table{}
	for _, t := range before {
		schemas[t.Name] = t
	}
	for i, e := range s.events {
		name := shortName(e.Table)
		switch {
		case e.Kind == change.SchemaChanged:
			lines = append(lines, name+" created: "+formatTable(e.Schema, nil, nil))
		case e.Kind == change.Truncated && i > 0 && s.events[i-1].Kind == change.SchemaChanged:
		case e.Kind == change.Altered && e.From != e.Table:
			lines = append(lines, name+" was "+shortName(e.From)+": "+formatTable(e.Schema, schemas[e.From], e.Origins))
		case e.Kind == change.Altered:
			lines = append(lines, name+" altered: "+formatTable(e.Schema, schemas[e.From], e.Origins))
		default:
			lines = append(lines, name+" "+string(e.Kind))
		}
	}
	for _, p := range s.checkpoint.Pending {
		lines = append(lines, shortName(p.Table)+" resync")
	}
	if lines == nil {
		return []string{"nothing"}
	}
	return lines
}

func shortName(name change.Name) string { return strings.TrimPrefix(name.String(), "app.") }

func formatTable(t, before *change.Table, origins []change.Origin) string {
	stored, _ := definitionOf(t)
	var columns, key []string
	for i, c := range t.Columns {
		text := c.Name + " " + c.SourceType
		if collation := stored.Columns[i].Collation; collation != "" && collation != defaultCollation {
			text += " " + collation
		}
		if c.Virtual {
			text += " virtual"
		}
		if origins != nil {
			text += formatOrigin(origins[i], c.Name, before)
		}
		columns = append(columns, text)
	}
	parts := []string{strings.Join(columns, ", ")}
	for _, c := range t.KeyColumns() {
		key = append(key, c.Name)
	}
	if key != nil {
		parts = append(parts, "key "+strings.Join(key, ", "))
	}
	for _, r := range t.References {
		parts = append(parts, formatReference(t, r))
	}
	return strings.Join(parts, "; ")
}

func formatOrigin(o change.Origin, name string, before *change.Table) (text string) {
	switch {
	case o.Column == change.Added && o.Value == nil:
		text = " = NULL"
	case o.Column == change.Added:
		text = " = '" + *o.Value + "'"
	case before.Columns[o.Column].Name != name:
		text = " was " + before.Columns[o.Column].Name
	}
	if o.Original != "" {
		text += " original '" + o.Original + "'"
	}
	return text
}

func formatReference(t *change.Table, r change.Reference) string {
	var pairs []string
	for _, c := range r.Columns {
		pair := fmt.Sprintf("%s -> %s.%s %s", t.Columns[c.Column].Name, shortName(r.Parent), c.Parent, c.Match)
		pairs = append(pairs, strings.TrimSpace(pair))
	}
	text := strings.Join(pairs, ", ")
	if r.OnDelete != "" {
		text += " on delete " + string(r.OnDelete)
	}
	if r.OnUpdate != "" {
		text += " on update " + string(r.OnUpdate)
	}
	return text
}
