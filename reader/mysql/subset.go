package mysql

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/change"
	"millrace/change/row"
)

// subsetter says which of a table's rows some of its partitions hold.
type subsetter struct {
	change.Subset
	function string
	public   change.Column
	// fraction is the digits of a second that the column has. A bound with more is rounded in some way.
	fraction int
	// unknown is true once it has met a value that it cannot place.
	unknown bool
}

// subset returns nil if the rows are not known.
func (l *loss) subset(fields []field) *change.Subset {
	all := l.from
	at := slices.IndexFunc(fields, func(f field) bool { return all != nil && strings.EqualFold(f.public.Name, all.Column) })
	if at < 0 {
		return nil
	}
	s := &subsetter{Subset: change.Subset{Column: at, Collation: fields[at].stored.Collation}, function: all.Function, public: fields[at].public, fraction: fields[at].stored.Meta}
	if !s.begin(&fields[at].stored) {
		return nil
	}
	for _, name := range l.names {
		i := all.index(name)
		switch {
		case i < 0 || all.Parts[i].Values == nil || !all.List && i > 0 && all.Parts[i-1].Values == nil:
			return nil
		case all.List:
			for _, value := range all.Parts[i].Values {
				s.addValue(value)
			}
		case i == 0: // NULL is less than any value
			s.Null = true
			s.addSpan(nil, all.Parts[i].Values[0])
		default:
			s.addSpan(all.Parts[i-1].Values[0], all.Parts[i].Values[0])
		}
	}
	if s.unknown {
		return nil
	}
	return &s.Subset
}

// begin reports whether the function and the column's type are ones that it knows.
func (s *subsetter) begin(stored *column) bool {
	calendar := s.public.Kind == change.Date || s.public.Kind == change.DateTime
	switch s.function {
	case "":
		return calendar || stored.integer() || stored.Type == proto.MYSQL_TYPE_YEAR || s.public.Kind == change.Text && stored.Labels == nil && stored.Plugin == ""
	case "UNIX_TIMESTAMP":
		s.AsNull = []string{"%"} // zero, which no list can usefully have
		return s.public.Kind == change.Timestamp
	case "TO_DAYS", "TO_SECONDS":
		s.AsNull = []string{"____-00%", "____-__-00%"}
	default:
		s.Part = change.DatePart(s.function)
	}
	return calendar
}

func (s *subsetter) addValue(value *string) {
	switch {
	case value == nil:
		s.Null = true
	case s.function == "":
		s.Values = append(s.Values, *s.plain(value))
	default:
		s.addSpan(value, new(strconv.FormatInt(number(*value)+1, 10)))
	}
}

func (s *subsetter) addSpan(from, below *string) {
	var span, originals change.Span
	span.From, originals.From = s.bound(from)
	span.Below, originals.Below = s.bound(below)
	if s.Spans = append(s.Spans, span); s.public.Kind.Dated() {
		s.Originals = append(s.Originals, originals)
	}
}

// bound gives the first value, and the first original, for which the function reaches some number.
func (s *subsetter) bound(value *string) (_, original *string) {
	if value == nil {
		return nil, nil
	}
	n := number(*value)
	switch _, width := s.Part.Digits(); {
	case width > 0 && n >= int64(math.Pow10(width)):
		return value, new("a") // which follows all digits
	case width > 0:
		return value, new(fmt.Sprintf("%0*d", width, max(n, 0)))
	case s.function == "":
		return s.plain(value), value
	case s.function == "UNIX_TIMESTAMP":
		s.unknown = s.unknown || n <= 0
		return s.moment(n), nil
	case s.function == "TO_DAYS":
		n *= secondsPerDay
	}
	const firstYear = 366 * secondsPerDay // year 0 has only originals
	if n <= 0 {
		return s.moment(firstYear - epochDay*secondsPerDay), new("")
	} else if s.public.Kind == change.Date {
		n = (n + secondsPerDay - 1) / secondsPerDay * secondsPerDay
	}
	at := time.Unix(n-epochDay*secondsPerDay, 0).UTC()
	// A day that its month lacks counts on into the next month.
	year, month, day := at.Date()
	if last := at.AddDate(0, 0, -day); last.Day()+day <= 31 {
		year, month, day = last.Year(), last.Month(), last.Day()+day
	}
	text := fmt.Sprintf("%04d-%02d-%02d", year, month, day)
	if s.public.Kind == change.DateTime {
		text += at.Format(" 15:04:05")
	}
	return s.moment(at.Unix()), &text
}

func (s *subsetter) moment(seconds int64) *string {
	s.unknown = s.unknown || !row.InRange(time.Unix(seconds, 0))
	var value row.Vector
	value.AddInt(seconds * microsPerSecond)
	return new(value.Text(0, s.public.Type))
}

// plain gives a value of the column's own.
func (s *subsetter) plain(value *string) *string {
	if s.public.Kind.Dated() {
		origin, ok := new(dialect).datedValue(constant{kind: textConstant, text: *value}, s.public.Kind, s.fraction)
		if s.unknown = s.unknown || !ok || origin.Value == nil; !s.unknown {
			return origin.Value
		}
	}
	s.unknown = s.unknown || new(row.Vector).AddText(*value, s.public.Type) != nil
	return value
}
