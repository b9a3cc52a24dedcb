package bigquery

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"

	"millrace/change"
	"millrace/change/row"
)

// maxDepth is the deepest that BigQuery's JSON may be nested.
const maxDepth = 500

var mayOverflow = regexp.MustCompile(`[eE]\+?\d{3}|\d{200}`)

// checkRowsAndJSON also finds the values that PARSE_JSON would fail a whole MERGE for.
func checkRowsAndJSON(columns []change.Column, b *row.Batch) func(int) string {
	bySize := checkRows(columns, b)
	return func(at int) string {
		for i, c := range columns {
			if c.Kind != change.JSON || b.Payload[i].Null[at] {
				continue
			} else if why := unfit(b.Payload[i].Bytes(at)); why != "" {
				return fmt.Sprintf("%s %s, which BigQuery's JSON cannot hold; set bigquery_json to string", c.Name, why)
			}
		}
		if bySize == nil {
			return ""
		}
		return bySize(at)
	}
}

func unfit(document []byte) string {
	if bytes.Count(document, []byte("["))+bytes.Count(document, []byte("{")) <= maxDepth && !mayOverflow.Match(document) {
		return ""
	}
	in, depth := json.NewDecoder(bytes.NewReader(document)), 0
	in.UseNumber()
	for token, err := in.Token(); err == nil; token, err = in.Token() {
		switch token {
		case json.Delim('['), json.Delim('{'):
			if depth++; depth > maxDepth {
				return fmt.Sprintf("is nested more than %d deep", maxDepth)
			}
		case json.Delim(']'), json.Delim('}'):
			depth--
		}
		if number, ok := token.(json.Number); ok {
			if _, err := number.Float64(); err != nil {
				return "has a number beyond a double's range"
			}
		}
	}
	return ""
}
