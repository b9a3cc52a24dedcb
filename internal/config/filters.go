package config

import (
	"fmt"
	"regexp"
	"strings"

	"millrace/change"
	"millrace/reader/filter"
)

// RowFilters give tables their conditions.
type RowFilters []RowFilter

// RowFilter is one item of the setting.
type RowFilter struct {
	Tables    Patterns
	Condition *filter.Condition
	text      string
}

// filterItem ends at a semicolon that is in no quotes, since a variable must give all items in one text.
var filterItem = regexp.MustCompile("(?:'[^']*'|\"[^\"]*\"|`[^`]*`|[^;])+")

func (fs *RowFilters) add(v string) error {
	for _, text := range filterItem.FindAllString(v, -1) {
		if strings.TrimSpace(text) == "" {
			continue
		}
		var f RowFilter
		pattern, condition, ok := strings.Cut(text, "=")
		if !ok || f.Tables.Add(pattern) != nil {
			return fmt.Errorf("must be a pattern of tables, = and a condition, such as shop.orders=tenant_id = 7, not %q; in a list with brackets, put quotes around each item", text)
		}
		var err error
		if f.Condition, err = filter.Parse(condition); err != nil {
			return fmt.Errorf("for %s %w", strings.TrimSpace(pattern), err)
		}
		f.text = strings.TrimSpace(condition)
		*fs = append(*fs, f)
	}
	return nil
}

// Of is a table's condition, or nil. If several match it, its rows must pass them all. So must those of the copies that an online schema change makes.
func (fs RowFilters) Of(name change.Name) *filter.Condition {
	var all []*filter.Condition
	for _, f := range fs {
		if f.Tables.matchCopy(name) {
			all = append(all, f.Condition)
		}
	}
	return filter.And(all...)
}

// TextsOf are the conditions that Of joins, as the user wrote them.
func (fs RowFilters) TextsOf(name change.Name) (texts []string) {
	for _, f := range fs {
		if f.Tables.matchCopy(name) {
			texts = append(texts, f.text)
		}
	}
	return texts
}
