package avro

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"millrace/change"
	"millrace/change/row"
)

// Guess gives a JSON value the type that holds it exactly. A string is text, whatever it looks like.
func Guess(name string, raw json.RawMessage) Field {
	f := Field{Name: name, Text: Unquote(raw), Column: change.Column{Name: name, SourceType: row.Guessed}}
	switch raw[0] {
	case 'n':
		f.Column.Kind, f.Column.SourceType, f.Null, f.Text = change.Text, row.Unknown, true, ""
	case '"':
		f.Column.Kind = change.Text
	case 't', 'f':
		f.Column.Kind = change.Bool
	case '{', '[':
		f.Column.Kind = change.JSON
	default:
		if f.Column.Type = guessNumber(f.Text); f.Column.Kind == change.Decimal && strings.ContainsAny(f.Text, "eE") {
			f.Text = row.Plain(f.Text)
		}
	}
	return f
}

// Unquote is a JSON string's text, or else the value itself.
func Unquote(raw json.RawMessage) (text string) {
	if raw[0] != '"' {
		return string(raw)
	} else if bytes.IndexByte(raw, '\\') < 0 {
		return string(raw[1 : len(raw)-1])
	}
	_ = json.Unmarshal(raw, &text) // its decoder has checked it
	return text
}

// guessNumber takes one of a few sizes, so that a column is seldom widened.
func guessNumber(text string) change.Type {
	if _, err := strconv.ParseInt(text, 10, 64); err == nil {
		return change.Type{Kind: change.Int64}
	}
	exact := row.Plain(text)
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(exact, "-"), ".")
	f, err := strconv.ParseFloat(text, 64)
	switch known := row.IsNumber(text); {
	case known && len(whole) <= 20 && len(fraction) <= 9:
		return row.DecimalType(20, 9)
	case known && len(whole) <= 20 && len(fraction) <= 18:
		return row.DecimalType(20, 18)
	case err == nil && row.Plain(strconv.FormatFloat(f, 'g', -1, 64)) == exact:
		return change.Type{Kind: change.Double}
	case known && len(whole) <= 38 && len(fraction) <= 38:
		return row.DecimalType(38, 38)
	}
	return change.Type{Kind: change.Text}
}
