package config

import (
	"fmt"
	"regexp"
	"strings"

	"millrace/change"
)

// LogicalKeys give keys to tables that have none. The first that matches a table counts.
type LogicalKeys []logicalKey

type logicalKey struct {
	tables  Patterns
	columns []string
}

var keyForm = regexp.MustCompile(`(?s)^\s*((?:\\.|[^(\\])+)\(((?:\\.|[^)\\])+)\)[\s,]*`)

// Add parses one or more of schema.table(column, ...).
func (ks *LogicalKeys) Add(text string) error {
	for rest := text; ; {
		var key logicalKey
		parts := keyForm.FindStringSubmatch(rest)
		if parts != nil && key.tables.Add(parts[1]) == nil {
			for _, name := range listItem.FindAllString(parts[2], -1) {
				if name = strings.TrimSpace(name); name != "" {
					key.columns = append(key.columns, patternPart.ReplaceAllStringFunc(name, func(part string) string { return part[strings.IndexByte(part[:len(part)-1], '\\')+1:] }))
				}
			}
		}
		if key.columns == nil {
			return fmt.Errorf("must be a table and its columns, such as shop.events(day, number), in quotes if it is in a [list], not %q", text)
		}
		if *ks, rest = append(*ks, key), rest[len(parts[0]):]; rest == "" {
			return nil
		}
	}
}

// Of returns the columns of a table's key, or nil. A copy that will replace a table has that table's.
func (ks LogicalKeys) Of(name change.Name) []string {
	for _, key := range ks {
		if key.tables.matchReplacement(name) {
			return key.columns
		}
	}
	return nil
}
