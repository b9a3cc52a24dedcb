package mysql

import (
	"encoding/base64"
	"encoding/hex"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/change"
	"millrace/change/row"
)

// constant is what follows DEFAULT.
type constant struct {
	kind constantKind
	text string
	// unchecked is true if it is in brackets. Only strict mode then refuses one that does not fit.
	unchecked bool
}

type constantKind uint8

const (
	noConstant constantKind = iota
	nullConstant
	textConstant
	numberConstant
	bytesConstant // hexadecimal or binary digits, as the bytes that they spell
	notConstant
)

func (p *parser) constant() (c constant) {
	if p.at("(") {
		inner := parser{tokens: p.tokens[1:]}
		p.skipGroup()
		if c = inner.constant(); !inner.at(")") {
			return constant{kind: notConstant}
		}
		c.unchecked = true
		return c
	} else if p.accept("JSON_OBJECT", "(", ")") {
		return constant{kind: textConstant, text: "{}"}
	} else if p.accept("JSON_ARRAY", "(", ")") {
		return constant{kind: textConstant, text: "[]"}
	}
	sign := ""
	if p.at("-", "+") {
		sign = strings.TrimPrefix(p.next().text, "+")
	}
	if p.at("_UTF8MB4") && len(p.tokens) > 1 && ascii(p.tokens[1].text) {
		p.next()
	}
	t := p.next()
	switch {
	case t.kind == tokenString && sign == "":
		for c = (constant{kind: textConstant, text: t.text}); p.peek().kind == tokenString; {
			c.text += p.next().text
		}
		return c
	case t.kind != tokenWord:
	case t.is("NULL"):
		return constant{kind: nullConstant}
	case t.is("TRUE"):
		return constant{kind: numberConstant, text: "1"}
	case t.is("FALSE"):
		return constant{kind: numberConstant, text: "0"}
	case (t.is("X") || t.is("B")) && p.peek().kind == tokenString:
		return digits(t.is("X"), p.next().text)
	case strings.HasPrefix(t.text, "0x") || strings.HasPrefix(t.text, "0b"):
		return digits(t.text[1] == 'x', t.text[2:])
	case t.is(".") || digit(t):
		// The lexer splits a number at its point and at its exponent's sign.
		text := t.text
		for p.at(".") || strings.HasSuffix(text, ".") && digit(p.peek()) {
			text += p.next().text
		}
		if strings.HasSuffix(strings.ToLower(text), "e") && p.at("-", "+") {
			text += p.next().text + p.next().text
		}
		return constant{kind: numberConstant, text: sign + text}
	case p.peek().kind == tokenString: // after a character set or a type
		p.next()
	}
	p.skipGroup()
	return constant{kind: notConstant}
}

func digit(t token) bool { return t.kind == tokenWord && '0' <= t.text[0] && t.text[0] <= '9' }

func ascii(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

func digits(hexadecimal bool, text string) constant {
	if data, err := hex.DecodeString(strings.Repeat("0", len(text)%2) + text); hexadecimal && err == nil {
		return constant{kind: bytesConstant, text: string(data)}
	} else if n, ok := new(big.Int).SetString(text, 2); !hexadecimal && ok {
		return constant{kind: bytesConstant, text: string(n.FillBytes(make([]byte, (len(text)+7)/8)))}
	}
	return constant{kind: notConstant}
}

// fill says what the rows of a table hold in a column that is added to it. It
// takes only the spellings that the server has no need to round, cut or convert.
func (d *dialect) fill(s spec, public change.Column, stored *column) (_ change.Origin, ok bool) {
	origin, c := change.Origin{Column: change.Added}, s.initial
	const shortText = 63 // which fits the smallest TEXT in any character set
	fits := !c.unchecked || d.mode&modeStrict != 0 || public.Kind == change.JSON || stored.Type == proto.MYSQL_TYPE_BLOB && len(c.text) <= shortText
	switch {
	case s.generated || s.auto || c.kind == notConstant || !fits || stored.Bytes != nil:
		return origin, false
	case public.Kind == change.Timestamp && !d.explicitTimestamps && !s.null && c.kind == noConstant: // it may get the time
		return origin, false
	case c.kind == nullConstant || c.kind == noConstant && stored.Nullable:
		return origin, stored.Nullable
	case c.kind == noConstant:
		c = implicit(public.Kind, stored)
	}
	var text string
	switch kind := public.Kind; {
	case c.kind == notConstant || stored.Plugin != "" && s.initial.kind != noConstant:
	case kind == change.Text:
		text, ok = d.textValue(c, s, stored)
	case kind == change.Bytes:
		if ok = c.kind == bytesConstant || c.kind == textConstant && ascii(c.text); stored.Type == proto.MYSQL_TYPE_STRING {
			c.text += strings.Repeat("\x00", max(0, stored.Meta-len(c.text)))
		}
		text = base64.StdEncoding.EncodeToString([]byte(c.text))
	case kind.Dated():
		return d.datedValue(c, kind, stored.Meta)
	case kind == change.Duration:
		text, ok = durationValue(c, stored.Meta)
	case kind == change.JSON:
		text, ok = c.text, c.kind == textConstant && (c.text == "{}" || c.text == "[]" || c.text == "null")
	default:
		text, ok = numberValue(c, public, stored)
	}
	var check row.Vector
	if !ok || check.AddText(text, public.Type) != nil {
		return origin, false
	}
	origin.Value = new(check.Text(0, public.Type))
	return origin, true
}

// implicit is the value of a column that has no default and cannot be NULL.
func implicit(kind change.Kind, c *column) constant {
	switch {
	case c.Plugin != "":
		return constant{kind: textConstant, text: string(appendPlugged(nil, c.Plugin, nil))}
	case c.Type == proto.MYSQL_TYPE_ENUM:
		return constant{kind: textConstant, text: *c.Labels[0]}
	case c.Type == proto.MYSQL_TYPE_GEOMETRY || c.Type == proto.MYSQL_TYPE_VECTOR:
		return constant{kind: notConstant}
	case kind == change.JSON:
		return constant{kind: textConstant, text: "null"}
	case kind == change.Text || kind == change.Bytes:
		return constant{kind: textConstant}
	}
	return constant{kind: numberConstant, text: "0"}
}

var plainNumber = regexp.MustCompile(`^(0|-?[1-9][0-9]*)$`)

func (d *dialect) textValue(c constant, s spec, stored *column) (string, bool) {
	plain := c.kind == textConstant && d.holds(stored.Charset, c.text)
	labels, _ := d.labelsOf(s, stored.Charset)
	switch stored.Type {
	case proto.MYSQL_TYPE_ENUM:
		return c.text, plain && slices.Contains(labels, c.text)
	case proto.MYSQL_TYPE_SET:
		members := strings.Split(c.text, ",")
		held := slices.DeleteFunc(labels, func(l string) bool { return !slices.Contains(members, l) })
		return strings.Join(held, ","), plain && (c.text == "" || len(held) == len(members) && !slices.Contains(held, ""))
	case proto.MYSQL_TYPE_STRING:
		c.text = strings.TrimRight(c.text, " ")
	}
	// The server refuses a text that is too long, unless it can cut spaces off it.
	fits := !strings.HasSuffix(c.text, " ") || stored.Type == proto.MYSQL_TYPE_VARCHAR && utf8.RuneCountInString(c.text) <= s.sizes[0]
	return c.text, fits && (plain || c.kind == numberConstant && plainNumber.MatchString(c.text))
}

var floatNumber = regexp.MustCompile(`^-?[0-9]*\.?[0-9]*([eE][-+]?[0-9]+)?$`)

func numberValue(c constant, public change.Column, stored *column) (string, bool) {
	switch {
	case (stored.Type == proto.MYSQL_TYPE_BIT || stored.integer() && (c.text == "\x00" || c.text == "\x01")) && c.kind == bytesConstant:
		return new(big.Int).SetBytes([]byte(c.text)).String(), true
	case c.kind == bytesConstant || stored.Type == proto.MYSQL_TYPE_BIT && c.kind == textConstant:
		return "", false
	case stored.Type == proto.MYSQL_TYPE_YEAR:
		return c.text, len(c.text) == 4 && c.text > "1900" || c == constant{kind: numberConstant, text: "0"}
	}
	value, err := strconv.ParseFloat(c.text, 64)
	if err != nil || !floatNumber.MatchString(c.text) || value == 0 && strings.HasPrefix(c.text, "-") {
		return "", false
	}
	// A FLOAT(M,D) rounds all but a whole number.
	return c.text, !stored.rounds(public) || value == float64(int32(value))
}

// rounds reports whether a float has a fixed number of digits.
func (c *column) rounds(public change.Column) bool {
	return (public.Kind == change.Float || public.Kind == change.Double) && strings.Contains(public.SourceType, "(")
}

var (
	datedForm    = regexp.MustCompile(`^(\d{4})-(\d\d)-(\d\d)(?: (\d\d):(\d\d):(\d\d)(?:\.(\d{1,6}))?)?$`)
	durationForm = regexp.MustCompile(`^(-?)(\d{1,3}):(\d\d):(\d\d)(?:\.(\d{1,6}))?$`)
)

// clockOf takes hours, minutes, seconds and a fraction, of which some digits fit.
func clockOf(parts []string, digits int) (c civil, ok bool) {
	c = civil{hour: int(number(parts[0])), minute: int(number(parts[1])), second: int(number(parts[2])), micro: int(number((parts[3] + "000000")[:6]))}
	return c, len(strings.TrimRight(parts[3], "0")) <= digits
}

func (d *dialect) datedValue(c constant, kind change.Kind, fraction int) (change.Origin, bool) {
	origin := change.Origin{Column: change.Added}
	if c == (constant{kind: numberConstant, text: "0"}) {
		c = constant{kind: textConstant, text: "0000-00-00"}
	}
	parts := datedForm.FindStringSubmatch(c.text)
	if parts == nil || c.kind != textConstant {
		return origin, false
	}
	at, ok := clockOf(parts[4:], fraction)
	at.year, at.month, at.day = int(number(parts[1])), int(number(parts[2])), int(number(parts[3]))
	micros, exists := at.instant()
	switch {
	case !exists:
		origin.Original = string(at.appendText(nil, kind, fraction))
		return origin, at == civil{}
	case kind == change.Timestamp && d.zone == nil:
		return origin, false
	case kind == change.Timestamp:
		_, offset := time.Time{}.In(d.zone).Zone()
		micros -= int64(offset) * microsPerSecond
	}
	var value row.Vector
	value.AddInt(micros)
	origin.Value = new(value.Text(0, change.Type{Kind: kind}))
	return origin, ok && (kind != change.Date || at.clock() == 0)
}

func durationValue(c constant, fraction int) (string, bool) {
	parts := durationForm.FindStringSubmatch(c.text)
	if parts == nil {
		return "0", c == constant{kind: numberConstant, text: "0"}
	}
	at, ok := clockOf(parts[2:], fraction)
	return parts[1] + strconv.FormatInt(at.clock(), 10), ok
}
