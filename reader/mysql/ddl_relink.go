package mysql

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"millrace/change"
	"millrace/reader"
)

// relink has foreign keys follow the tables and columns that a statement has
// renamed, and tells each table of the keys that are now above it.
func (s *ddl) relink() error {
	if len(s.tables) == 0 {
		return nil
	}
	named := func(n change.Name) bool { return slices.Contains(s.tables, n) }
	for _, t := range s.capture.Schemas() {
		def, err := s.decoder.definition(t)
		if err != nil {
			return err
		}
		if !named(t.Name) && (slices.ContainsFunc(def.Keys, func(k foreignKey) bool { return named(k.Parent) }) ||
			slices.ContainsFunc(def.Above, func(l link) bool { return named(l.Parent) })) {
			s.moves = append(s.moves, reader.Move{From: t.Name, Schema: t, Origins: change.Unmoved(len(t.Columns))})
		}
	}
	// Each of these gets a copy of its schema.
	var tables []**change.Table
	for i := range s.moves {
		tables = append(tables, &s.moves[i].Schema)
	}
	if s.created != nil {
		tables = append(tables, &s.created)
	}
	defs := map[change.Name]*definition{}
	for _, t := range tables {
		def, err := definitionOf(*t)
		if err != nil {
			return err
		}
		s.followRenames(def)
		defs[(*t).Name] = def
	}
	for _, slot := range tables {
		t, def := **slot, *defs[(*slot).Name]
		var err error
		// What is not captured is as some table below it has heard.
		heard := slices.Clone(def.Above)
		def.Above, err = ancestry(t.Name, def.Keys, func(name change.Name) ([]link, error) {
			above, known := defs[name], s.capture.Known(name)
			if above == nil && known != nil && !named(name) {
				if above, err = s.decoder.definition(known); err != nil {
					return nil, err
				}
			}
			if above != nil {
				heard = append(heard, above.Above...)
				return linksOf(name, above.Keys), nil
			}
			var links []link
			for _, l := range heard {
				if l.Child == name && !slices.Contains(links, l) {
					links = append(links, l)
				}
			}
			return links, nil
		})
		if err != nil {
			return err
		}
		refer(&t, &def)
		t.Source, _ = json.Marshal(&def) // it always marshals
		*slot = &t
	}
	return nil
}

func (s *ddl) followRenames(def *definition) {
	for i := range def.Keys {
		key := &def.Keys[i]
		if key.Parent == s.tables[0] {
			for c, name := range key.ParentColumns {
				key.ParentColumns[c] = cmp.Or(s.columns[strings.ToLower(name)], name)
			}
		}
		key.Parent = cmp.Or(s.renamed[key.Parent], key.Parent)
	}
	for i, l := range def.Above {
		def.Above[i].Child, def.Above[i].Parent = cmp.Or(s.renamed[l.Child], l.Child), cmp.Or(s.renamed[l.Parent], l.Parent)
	}
}
