package filter

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"millrace/change"
	"millrace/change/row"
)

// constant gives a value of the condition the type of the column that it is compared with.
func (b *binder) constant(o *order, given operand) *cell {
	c := new(cell)
	if strings.EqualFold(given.Word, "NULL") {
		c.value.AddNull()
	} else if err := o.read(c, given); err != nil {
		b.refuse(fmt.Sprintf("compares %s with %s, which %s", o.column.Name, given.token(), err.Error()), "give a value that the column can hold")
		return c
	}
	if c.unpack(); o.rule == Collated && o.text {
		o.weigh(c) // now, since matchers share it
	}
	return c
}

func (o *order) read(c *cell, given operand) error {
	t, text := o.column.Type, given.Number
	if given.Text != "" {
		text = unquote(given.Text)
	} else if given.Word != "" {
		text = map[bool]string{true: "1", false: "0"}[strings.EqualFold(given.Word, "TRUE")]
	}
	textual := t.Kind == change.Bytes || t.Kind == change.Text && o.rule != Numeric
	switch {
	case given.Hex != "" && t.Kind == change.Bytes:
		data, err := hex.DecodeString(strings.TrimSuffix(given.Hex[2:], "'"))
		c.value.AddBytes(data)
		return err
	case given.Text == "" && textual:
		return errors.New("must be in single quotes")
	case textual && strings.Contains(text, `\`) && (o.dialect == change.MySQL || t.Kind == change.Bytes):
		return errors.New("has a backslash, whose meaning depends on a session's settings")
	case textual && o.rule == UUID:
		id, err := uuid.Parse(text)
		if c.value.AddBytes([]byte(id.String())); err != nil {
			return errors.New("must be a UUID")
		}
		return nil
	case textual:
		c.value.AddBytes([]byte(text))
		return nil
	case t.Kind == change.Bool:
		truths := map[string]string{"1": "true", "t": "true", "0": "false", "f": "false"}
		if long, ok := truths[strings.ToLower(text)]; ok {
			text = long
		}
		return c.value.AddText(strings.ToLower(text), t)
	case t.Kind.Dated():
		return readTime(&c.value, text, t.Kind)
	case t.Kind == change.Time || t.Kind == change.Duration:
		return readClock(&c.value, text)
	}
	if err := readNumber(c, text, t); err != nil {
		return err
	}
	return o.checkNumber(c, given)
}

// checkNumber refuses a number that the source would take for another.
func (o *order) checkNumber(c *cell, given operand) error {
	quoted := given.Text != ""
	switch {
	case o.dialect == change.PostgreSQL && o.column.Kind == change.Float && (quoted || o.inList) && float64(float32(*c.double)) != *c.double:
		return errors.New("the source may compare that value in single precision; use a range, such as BETWEEN 0.09 AND 0.11")
	case o.dialect == change.MySQL && c.double == nil && strings.ContainsAny(given.token(), "eE") && given.Word == "":
		return errors.New("must have no exponent, since MySQL then compares inexactly")
	case o.year && c.value.Ints[0] < 100 && (quoted || c.value.Ints[0] != 0):
		return errors.New("must be a year of four digits")
	}
	return nil
}

func readNumber(c *cell, text string, t change.Type) error {
	number, ok := new(big.Rat).SetString(text)
	if !ok || !numberForm.MatchString(text) {
		return errors.New("must be a number")
	}
	digits, _ := number.FloatPrec()
	switch text = number.FloatString(digits); {
	case row.Floating(t):
		f, _ := number.Float64()
		c.value.AddInt(0)
		c.double = &f
		return nil
	case t.Kind == change.Int32:
		t.Kind = change.Int64
	case t.Kind == change.Decimal:
		t.Precision = 76
	}
	return c.value.AddText(text, t)
}

var (
	numberForm = regexp.MustCompile(`^[-+]?[\d.]+([eE][-+]?\d{1,3})?$`)
	clockForm  = regexp.MustCompile(`^(-?)(\d{1,3}):(\d\d)(?::(\d\d(?:\.\d{1,6})?))?$`)
)

// readTime takes a time with no zone for UTC's.
func readTime(v *row.Vector, text string, kind change.Kind) error {
	zones := []string{""}
	if kind == change.Timestamp {
		zones = append(zones, "Z07:00", "Z07", " Z07:00")
	}
	for _, clock := range []string{"", " 15:04", " 15:04:05.999999"} {
		for _, zone := range zones {
			if at, err := time.Parse(time.DateOnly+clock+zone, strings.Replace(text, "T", " ", 1)); err == nil && (kind != change.Date || clock == "") {
				v.AddInt(at.UnixMicro())
				return nil
			}
		}
	}
	return fmt.Errorf("must be written as '%s'", time.Unix(1e9, 0).UTC().Format(strings.Replace(row.TimeLayout(kind), "T", " ", 1)))
}

func readClock(v *row.Vector, text string) error {
	parts := clockForm.FindStringSubmatch(text)
	if parts == nil {
		return errors.New("must be written as '01:46:40'")
	}
	seconds, _ := strconv.ParseFloat("0"+parts[4], 64) // the pattern has checked it
	span, err := time.ParseDuration(fmt.Sprintf("%s%sh%sm%fs", parts[1], parts[2], parts[3], seconds))
	v.AddInt(span.Microseconds())
	return err
}
