package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/change"
)

// minKey is the fewest bytes of a hash's key. Whoever guesses a key can try values against the hashes.
const minKey = 16

// PrivateColumns are the rules of include_columns, exclude_columns and hash_columns.
type PrivateColumns []ColumnRule

// ColumnRule is schema.table.column, with a pattern's wildcards. Letter case does not count, so that a slip there shows nothing.
type ColumnRule struct {
	Text          string
	Treatment     change.Treatment
	schema, table *regexp.Regexp
	// field matches the names that Datastream gives those columns.
	column, field *regexp.Regexp
}

// notInField finds, in a pattern's expression, the wildcards and the characters that Datastream replaces.
var notInField = regexp.MustCompile(`(?s)\.\*?|\\.|[^A-Za-z0-9]`)

func privacySettings() []Setting {
	return []Setting{
		{Key: "exclude_columns", Example: "shop.users.ssn", List: true, Help: "columns that are not captured, such as shop.users.ssn or *.*.password",
			set: func(c *Config, v string) error { return c.Private.add(v, change.Omitted) }},
		{Key: "include_columns", Example: "shop.users.id", List: true, Help: "the only columns that are captured from their tables",
			set: func(c *Config, v string) error { return c.Private.add(v, change.Shown) }},
		{Key: "hash_columns", Example: "*.*.email", List: true, Help: "columns whose values are replaced by a keyed hash",
			set: func(c *Config, v string) error { return c.Private.add(v, change.Hashed) }},
		{Key: "hash_key", Example: "secret", Secret: true, Help: "the secret key for hash_columns",
			set: func(c *Config, v string) error { c.hashKey = v; return nil }},
		{Key: "hash_key_file", Example: "/run/secrets/hash", path: true, Help: "a file that holds the secret key for hash_columns",
			set: func(c *Config, v string) error { c.hashKeyFile = v; return nil }},
	}
}

func (rules *PrivateColumns) add(list string, treatment change.Treatment) error {
	before := len(*rules)
	for _, text := range listItem.FindAllString(list, -1) {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		var parts []*regexp.Regexp
		for _, expression := range expressions(text, 3) {
			if part, err := whole("(?i)" + expression); err == nil && expression != "" {
				parts = append(parts, part)
			}
		}
		if len(parts) != 3 {
			return fmt.Errorf("must be schema.table.column, such as shop.users.ssn or *.*.email, not %q", text)
		}
		digit := ""
		if first := expressions(text, 3)[2][0]; '0' <= first && first <= '9' {
			digit = "_"
		}
		field := regexp.MustCompile("(?i)^" + digit + notInField.ReplaceAllStringFunc(expressions(text, 3)[2], func(part string) string {
			if part[0] == '.' {
				return part
			}
			return "_"
		}) + "$")
		*rules = append(*rules, ColumnRule{text, treatment, parts[0], parts[1], parts[2], field})
	}
	if len(*rules) == before {
		return fmt.Errorf("needs a column such as shop.users.ssn, not %q", list)
	}
	return nil
}

// MatchesTable is true also for the copies that an online schema change makes.
func (r ColumnRule) MatchesTable(name change.Name) bool {
	return r.schema.MatchString(name.Schema) && (r.table.MatchString(name.Table) || r.table.MatchString(name.Subject().Table) || r.table.MatchString(name.Original().Table))
}

// Matches reports whether the rule names a column. Datastream's files have only Avro's name for one.
func (r ColumnRule) Matches(name change.ColumnName) bool {
	return r.MatchesTable(name.Name) && (r.column.MatchString(name.Column) || r.field.MatchString(name.Column))
}

// Privacy is what the rules and the key come to.
func (c *Config) Privacy() change.Privacy {
	p := change.Privacy{Key: []byte(c.hashKey)}
	if len(c.Private) > 0 {
		p.Rule = func(name change.ColumnName) (treatment change.Treatment) {
			limited, listed := false, false
			for _, r := range c.Private {
				if r.Treatment == change.Shown && r.MatchesTable(name.Name) {
					limited, listed = true, listed || r.Matches(name)
				}
				if r.Treatment > treatment && r.Matches(name) {
					treatment = r.Treatment
				}
			}
			if limited && !listed {
				return change.Omitted
			}
			return treatment
		}
	}
	return p
}

// CheckKey is for the commands that hash.
func (c *Config) CheckKey() error {
	if len(c.hashKey) >= minKey || !slices.ContainsFunc(c.Private, func(r ColumnRule) bool { return r.Treatment == change.Hashed }) {
		return nil
	}
	return &change.Problem{
		Cause: fmt.Sprintf("hash_columns needs a key of at least %d characters", minKey),
		Fix:   "set MILLRACE_HASH_KEY or hash_key_file to the stream's key; openssl rand -hex 32 makes a new one",
	}
}

// whole is the column's name if the rule has no wildcard, and otherwise empty.
func (r ColumnRule) whole() string {
	if strings.ContainsAny(r.Text, "*?") {
		return ""
	}
	return r.Text[strings.LastIndexByte(r.Text, '.')+1:]
}

// Unseen returns the columns of a table that the rules leave out by name, besides some, in lower case.
// It reports also whether they list the columns to keep, and so leave out all others.
func (c *Config) Unseen(table change.Name, seen []change.Column) (names []string, others bool) {
	for _, r := range c.Private {
		if !r.MatchesTable(table) {
			continue
		}
		isSeen := func(column change.Column) bool { return r.Matches(change.ColumnName{Name: table, Column: column.Name}) }
		if r.Treatment == change.Omitted && r.whole() != "" && !slices.ContainsFunc(seen, isSeen) {
			names = append(names, strings.ToLower(r.whole()))
		}
		others = others || r.Treatment == change.Shown
	}
	slices.Sort(names)
	return slices.Compact(names), others
}
