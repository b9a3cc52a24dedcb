// Package render writes a query's result as a table, CSV or JSON lines.
//
// A value stays one cell of text in each: it cannot end its row, steer a
// terminal or become a spreadsheet's formula. TestTextStaysText holds it to that.
package render

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"millrace/change/row"
	"millrace/merger/warehouse/duckdb"
)

// Format is a way to write a result.
type Format string

// The formats. RawCSV leaves text as it is even where a spreadsheet would run it.
const (
	Table  Format = "table"
	CSV    Format = "csv"
	RawCSV Format = "csv-raw"
	JSONL  Format = "jsonl"
)

// New returns a result that writes to out, or nil if there is no such format.
func New(format Format, out io.Writer) duckdb.Result {
	switch format {
	case Table:
		buffer := bufio.NewWriter(out) // a tabwriter writes each cell and each run of spaces by itself
		return &table{out: NewColumns(buffer), buffer: buffer}
	case CSV, RawCSV:
		return &csv{out: bufio.NewWriter(out), raw: format == RawCSV}
	case JSONL:
		return &jsonl{out: bufio.NewWriter(out)}
	}
	return nil
}

// NewColumns aligns cells that tabs separate.
func NewColumns(out io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0) }

// Printable escapes what a terminal would act on.
func Printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func header(columns []duckdb.ResultColumn) [][]byte {
	names := make([][]byte, len(columns))
	for i, c := range columns {
		names[i] = []byte(c.Name)
	}
	return names
}

// tablePage is how many rows are aligned together, which bounds the memory.
const tablePage = 1000

type table struct {
	out    *tabwriter.Writer
	buffer *bufio.Writer
	rows   int
}

func (t *table) Begin(columns []duckdb.ResultColumn) error { return t.Row(header(columns)) }

func (t *table) Row(values [][]byte) error {
	cells := make([]string, len(values))
	for i, v := range values {
		if cells[i] = Printable(string(v)); v == nil {
			cells[i] = "NULL"
		}
	}
	_, err := fmt.Fprintln(t.out, strings.Join(cells, "\t"))
	if t.rows++; err == nil && t.rows%tablePage == 0 {
		return t.out.Flush()
	}
	return err
}

func (t *table) End() error { return cmp.Or(t.out.Flush(), t.buffer.Flush()) }

// csv writes NULL as nothing and the empty string as "", which encoding/csv cannot.
type csv struct {
	out     *bufio.Writer
	raw     bool
	columns []duckdb.ResultColumn
}

var (
	formula = regexp.MustCompile(`^([\t\r]|\s*[=+@-])`)
	numeral = regexp.MustCompile(`^-[0-9]+(\.[0-9]+)?$`)
)

func (c *csv) Begin(columns []duckdb.ResultColumn) error {
	err := c.Row(header(columns))
	c.columns = columns
	return err
}

func (c *csv) Row(values [][]byte) error {
	line := c.out.AvailableBuffer()
	for i, v := range values {
		if i > 0 {
			line = append(line, ',')
		}
		if text := c.columns == nil || c.columns[i].Class == duckdb.Text; text && !c.raw && formula.Match(v) && !numeral.Match(v) {
			v = append([]byte{'\''}, v...)
		}
		if v != nil && (len(v) == 0 || bytes.ContainsAny(v, "\",;\t\r\n")) {
			line = append(append(append(line, '"'), bytes.ReplaceAll(v, []byte(`"`), []byte(`""`))...), '"')
		} else {
			line = append(line, v...)
		}
	}
	_, err := c.out.Write(append(line, '\n'))
	return err
}

func (c *csv) End() error { return c.out.Flush() }

type jsonl struct {
	out     *bufio.Writer
	columns []duckdb.ResultColumn
	line    bytes.Buffer
}

func (j *jsonl) Begin(columns []duckdb.ResultColumn) error {
	j.columns = columns
	return nil
}

func (j *jsonl) Row(values [][]byte) error {
	j.line.Reset()
	j.line.WriteByte('{')
	for i, v := range values {
		if i > 0 {
			j.line.WriteByte(',')
		}
		j.quote(j.columns[i].Name)
		j.line.WriteByte(':')
		switch class := j.columns[i].Class; {
		case v == nil:
			j.line.WriteString("null")
		case class == duckdb.Text || class == duckdb.Other || json.Compact(&j.line, v) != nil: // as for NaN
			j.quote(string(v))
		}
	}
	j.line.WriteString("}\n")
	_, err := j.out.Write(j.line.Bytes())
	return err
}

func (j *jsonl) quote(text string) { j.line.Write(row.AppendQuoted(j.line.AvailableBuffer(), text)) }

func (j *jsonl) End() error { return j.out.Flush() }
