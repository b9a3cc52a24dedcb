package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"millrace/change"
	"millrace/reader"
)

// definition is a table's Source: what it takes to read the table, and to notice the changes that the log is silent on.
type definition struct {
	OID         uint32   `json:"oid"`
	Partitioned bool     `json:"partitioned,omitempty"`
	Columns     []column `json:"columns"`
	// Numbered is how many columns it has ever had.
	Numbered int     `json:"numbered"`
	Stores   []store `json:"stores,omitempty"`
	// Constraint is its primary key's, and Index that one's file. If both change, rows may have shared a key in between.
	Constraint uint32 `json:"constraint,omitempty"`
	Index      uint32 `json:"index,omitempty"`
	// Member changes whenever the publication may have stopped sending its changes. Listed is true if that names it.
	Member string `json:"member,omitempty"`
	Listed bool   `json:"listed,omitempty"`
	// Placed changes when it is given another schema. It is kept only if it is published through its schema.
	Placed string `json:"placed,omitempty"`
	// DividedBy is the number of the one column that its partitions go by, or 0.
	DividedBy int `json:"divided_by,omitempty"`
	// Inserts is true if it is Unlogged, and the log has its inserts and truncations all the same. The server's
	// statistics then tell of the rest. Counted changes if they are reset, and is empty if it keeps none.
	Inserts bool   `json:"inserts,omitempty"`
	Counted string `json:"counted,omitempty"`
}

type column struct {
	Number   int    `json:"number"`
	Type     uint32 `json:"type"`
	Modifier int32  `json:"modifier"`
	// Base is the type within any domains.
	Base      uint32 `json:"base"`
	Generated bool   `json:"generated,omitempty"`
	// Unread is true if the settings leave it out, and the account may not read it or the publication lacks it.
	Unread bool     `json:"unread,omitempty"`
	Words  []string `json:"words,omitempty"`
	// Versions are those of its words, and Version has the transaction that wrote its own row in the catalog, and a hash of that row.
	Versions []string `json:"versions,omitempty"`
	Version  string   `json:"version,omitempty"`
	// Enum is true if its words are its labels. Logged are those that rows have had besides.
	Enum   bool     `json:"enum,omitempty"`
	Logged []string `json:"logged,omitempty"`
	// A key's column has the name of that type, and the schema of its operators.
	Cast      string `json:"cast,omitempty"`
	Operators string `json:"operators,omitempty"`
}

// store is where some of a table's rows are.
type store struct {
	OID uint32 `json:"oid"`
	// Node names its file. Stamp changes with any of its columns, and Joined if it is attached anew.
	// One that only the log has named has no Stamp.
	Node   uint32 `json:"node,omitempty"`
	Stamp  string `json:"stamp,omitempty"`
	Joined string `json:"joined,omitempty"`
	// Bound is a partition's, as SQL.
	Bound string `json:"bound,omitempty"`
	// Changes counts its updates and deletes before its last backfill, if the log has only Inserts.
	Changes int64 `json:"changes,omitempty"`
}

func definitionOf(t *change.Table) (*definition, error) {
	def := new(definition)
	if err := json.Unmarshal(t.Source, def); err != nil || len(def.Columns) != len(t.Columns) {
		return nil, reader.ErrChanged
	}
	return def, nil
}

// logs reports whether the log's rows of a table are taken.
func (def *definition) logs(t *change.Table) bool { return t.Unlogged == "" || def.Inserts }

// with returns a table that has the definition.
func (def *definition) with(t *change.Table) *change.Table {
	next := *t
	if def.Partitioned {
		next.Lineage = &change.Lineage{Table: t.Lineage.Table, Columns: t.Lineage.Columns}
		for _, s := range def.Stores {
			next.Lineage.Partitions = append(next.Lineage.Partitions, fmt.Sprint(s.OID))
		}
	}
	next.Source, _ = json.Marshal(def) // it always marshals
	return &next
}

// Describe implements reader.Catalog. In a capture it first publishes a table, if that is the stream's to do.
func (s *Source) Describe(ctx context.Context, name change.Name) (d reader.Description, err error) {
	e, err := s.entry(ctx, name)
	if e == nil {
		return d, err
	}
	p := new(publication)
	if t := s.tap.Load(); t != nil {
		if p, err = s.publication(ctx, t, e.OID); err != nil {
			return d, err
		}
	}
	if d.Table, err = s.table(e, p); err == nil && s.capturing.Load() {
		var added bool
		if d.Table.Unlogged == "" {
			added, err = s.admit(ctx, e, p)
		} else if s.logsInserts(e, p) && (e.Owned || p.inserts.since(e) != 0) {
			added, err = s.admit(ctx, e, p.inserts)
		}
		if added {
			return s.Describe(ctx, name)
		}
	}
	if err != nil {
		return reader.Description{}, err
	}
	for _, l := range e.Leaves {
		d.Rows += l.Rows
	}
	d.Unfiltered = unfiltered(e, d.Table)
	return d, nil
}

// table is an entry's schema, or why it cannot be captured.
func (s *Source) table(e *entry, p *publication) (*change.Table, error) {
	user, columns := quoteName(s.cfg.User), e.live()
	var kept []string
	denied := e.Denied
	for _, a := range columns {
		if !s.omitted(e, a) {
			kept, denied = append(kept, quoteName(a.Name)), denied || a.Denied
		}
	}
	switch err := s.checkHeirs(e); {
	case err != nil:
		return nil, err
	case e.Distributed:
		return nil, &change.Problem{Cause: "Citus keeps its rows in shards, so this server's log lacks them", Fix: "exclude it"}
	case denied:
		some := ""
		if len(kept) < len(columns) {
			some = " (" + strings.Join(kept, ", ") + ")"
		}
		return nil, &change.Problem{
			Cause: s.cfg.User + " may not read it",
			Fix:   fmt.Sprintf("run GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT%s ON %s TO %[2]s; or exclude it", quoteName(e.Schema), user, some, quoteTable(e.Name)),
		}
	case e.Guarded:
		return nil, &change.Problem{Cause: "row-level security may hide rows from " + s.cfg.User, Fix: "run ALTER ROLE " + user + " BYPASSRLS; or exclude it"}
	case len(columns) == 0:
		return nil, &change.Problem{Cause: "it has no columns", Fix: "exclude it"}
	}
	t := &change.Table{Name: e.Name, Dialect: change.PostgreSQL, Lineage: &change.Lineage{Table: fmt.Sprint(e.OID)}}
	def := &definition{OID: e.OID, Partitioned: e.Partitioned, Numbered: len(e.Columns), DividedBy: e.DividedBy}
	var err error
	if t.Key, t.Logical, err = s.key(e, columns); err != nil {
		return nil, err
	}
	for i, a := range columns {
		base, _ := e.resolve(a.Type, a.Modifier)
		c := column{Number: a.Number, Type: a.Type, Modifier: a.Modifier, Base: base.OID, Generated: a.Generated != "", Version: a.Version}
		c.Words, c.Versions = e.words(a.Type)
		c.Unread = s.omitted(e, a) && (a.Denied || p.leavesOut(e, a))
		key := slices.Contains(t.Key, i)
		if key {
			if c.Cast, c.Operators = base.Name, builtIn; base.Kind == "b" && base.Element == 0 {
				c.Operators = base.Schema
			}
		}
		if c.Enum = base.Kind == "e"; a.Expression != "" {
			c.Words = append(c.Words, a.Expression)
		}
		t.Lineage.Columns = append(t.Lineage.Columns, a.Number)
		t.Columns, def.Columns = append(t.Columns, s.column(e, a, key)), append(def.Columns, c)
	}
	for _, index := range e.Indexes {
		if index.Primary {
			def.Constraint, def.Index = index.Constraint, index.Node
		}
	}
	if t.Unlogged = s.unlogged(e, t, p); t.Unlogged == "" {
		if def.Member, def.Listed = p.member(e); !def.Listed && !p.All {
			def.Placed = e.Placed
		}
	} else if def.Inserts = s.logsInserts(e, p) && p.inserts.since(e) != 0; def.Inserts {
		def.Member, def.Listed = p.inserts.member(e)
		def.Counted = e.Counted
	}
	for _, l := range e.Leaves {
		if !def.Inserts {
			l.Changes = 0
		}
		def.Stores = append(def.Stores, l.store)
	}
	return def.with(t), nil
}

func (s *Source) omitted(e *entry, a attribute) bool {
	return s.cfg.Omitted(change.ColumnName{Name: e.Name, Column: a.Name})
}

// checkHeirs refuses a table whose queries also give the rows of others, unless the user knows that its replica has only its own.
func (s *Source) checkHeirs(e *entry) error {
	if len(e.Heirs) == 0 {
		return nil
	}
	missing := slices.IndexFunc(e.Heirs, func(h heir) bool { return h.Foreign || !s.cfg.Selected(h.Name) })
	example := e.Heirs[max(0, missing)].Name
	if strings.HasPrefix(example.Schema, timescalePrefix) {
		return &change.Problem{Cause: "it is a TimescaleDB hypertable, and the log has its rows only as those of chunks", Fix: "exclude it"}
	} else if missing < 0 && s.cfg.Named(e.Name) {
		return nil
	}
	return &change.Problem{
		Cause: fmt.Sprintf("its replica would lack the rows of the tables that inherit from it, such as %s", example),
		Fix:   "exclude it, and query the replicas of its child tables. To replicate its own rows too, include the child tables, and include " + e.String() + " by its whole name",
	}
}

// key is the one by which the log names a row: the replica identity's, or with a full one any.
func (s *Source) key(e *entry, columns []attribute) (key []int, logical bool, _ error) {
	for _, index := range e.Indexes {
		if index.Identity && e.Identity == "i" || index.Primary && key == nil {
			key = nil
			for _, number := range index.Columns {
				key = append(key, slices.IndexFunc(columns, func(a attribute) bool { return a.Number == number }))
			}
		}
	}
	if key != nil {
		return key, false, nil
	}
	for _, name := range s.cfg.LogicalKey(e.Name) {
		at := slices.IndexFunc(columns, func(a attribute) bool { return a.Name == name })
		if at < 0 {
			at = slices.IndexFunc(columns, func(a attribute) bool { return strings.EqualFold(a.Name, name) })
		}
		if key = append(key, at); at < 0 {
			return nil, false, &change.Problem{Cause: "its logical key names " + name + ", which is not a column", Fix: "correct logical_key"}
		}
	}
	return key, key != nil, nil
}

// unlogged says why a table cannot stream. If it were published all the same, its own UPDATEs might fail.
func (s *Source) unlogged(e *entry, t *change.Table, p *publication) string {
	mend := func(why, table, clause string) string {
		return why + ". To let it stream, run ALTER TABLE " + table + " " + clause + ";"
	}
	name, keyed := quoteTable(e.Name), len(t.Key) > 0 && !t.Logical
	primary, chosen := false, false
	for _, index := range e.Indexes {
		primary, chosen = primary || index.Primary, chosen || index.Identity
	}
	if i := slices.IndexFunc(e.Leaves, func(l leaf) bool { return !l.Logged }); i >= 0 {
		return mend("the server does not log it", e.Leaves[i].Name, "SET LOGGED")
	}
	switch {
	case e.Partitioned && !primary: // each new partition would begin with no identity
		return mend("it is partitioned, and has no primary key", name, "ADD PRIMARY KEY (its columns)")
	case primary && (e.Identity == "n" || e.Identity == "i" && (!chosen || e.Partitioned)):
		return mend("it has no replica identity", name, "REPLICA IDENTITY DEFAULT")
	case !keyed && e.Identity != "f":
		return mend("it has no replica identity", name, "REPLICA IDENTITY FULL")
	}
	if i := slices.IndexFunc(e.Leaves, func(l leaf) bool { return l.Identity != "d" && l.Identity != "f" }); e.Partitioned && i >= 0 {
		return mend("one of its partitions is not known by the primary key", e.Leaves[i].Name, "REPLICA IDENTITY DEFAULT")
	}
	full := e.Identity == "f" || slices.ContainsFunc(e.Leaves, func(l leaf) bool { return l.Identity == "f" })
	for i, a := range e.live() {
		// From version 18 on, the server refuses to update a table whose identity has a column that is not sent.
		needed := len(t.Key) == 0 || slices.Contains(t.Key, i)
		if a.Generated == "" || a.Generated == "s" && s.sendsGenerated(p) {
			continue
		} else if needed {
			return mend("the log lacks its generated column "+a.Name, name, "ADD PRIMARY KEY (columns that are not generated)")
		} else if full && s.server.version >= 18_00_00 {
			return mend("its replica identity has the generated column "+a.Name, name, "REPLICA IDENTITY DEFAULT")
		}
	}
	return ""
}

// logsInserts reports whether the publication of inserts can take a table that cannot stream.
func (s *Source) logsInserts(e *entry, p *publication) bool {
	return p.inserts != nil && !slices.ContainsFunc(e.Leaves, func(l leaf) bool { return !l.Logged }) &&
		!slices.ContainsFunc(e.live(), func(a attribute) bool { return a.Generated == "v" || a.Generated == "s" && !p.inserts.HasGenerated })
}

// Discover implements reader.Server.
func (s *Source) Discover(ctx context.Context, name change.Name) (map[change.Name][]reader.Discovered, error) {
	condition := named(name)
	if name.Table == "" {
		condition = "n.nspname = " + quoteText(name.Schema)
	}
	found, err := s.entries(ctx, condition)
	tables := map[change.Name][]reader.Discovered{}
	for _, e := range found {
		columns := e.live()
		key, logical, _ := s.key(e, columns) // a logical one is not shown
		tables[e.Name] = []reader.Discovered{}
		for i, a := range columns {
			base, modifier := e.resolve(a.Type, a.Modifier)
			c := s.column(e, a, false)
			d := reader.Discovered{
				Name: a.Name, Type: strings.ToUpper(strings.Trim(strings.TrimSuffix(base.Name, " without time zone"), `"`)),
				Precision: int64(c.Precision), Scale: int64(c.Scale), Key: !logical && slices.Contains(key, i), Nullable: a.Nullable,
			}
			if length, ok := lengthOf(base.OID, modifier); ok {
				d.Length = int64(length)
			}
			tables[e.Name] = append(tables[e.Name], d)
		}
	}
	return tables, err
}
