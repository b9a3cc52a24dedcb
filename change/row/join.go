package row

import "millrace/change"

// The source_type of a column that no schema has described.
const (
	// Guessed types come from JSON's values.
	Guessed = "guessed"
	// Unknown columns have held only NULL, and are text meanwhile.
	Unknown = "unknown"
)

const maxDigits = 76

// DecimalType holds that many digits before the point and after it. It is text if no decimal does.
func DecimalType(whole, scale int) change.Type {
	if whole+scale > maxDigits {
		return change.Type{Kind: change.Text}
	}
	return change.Type{Kind: change.Decimal, Precision: whole + scale, Scale: scale}
}

// wholeDigits is how many an exact number may have before its point, or -1 for another type.
func wholeDigits(t change.Type) int {
	switch t.Kind {
	case change.Int32:
		return 10
	case change.Int64:
		return 19
	case change.Uint64, change.Bits64:
		return 20
	case change.Decimal:
		return t.Precision - t.Scale
	}
	return -1
}

// Floating reports whether a type is FLOAT or DOUBLE.
func Floating(t change.Type) bool { return t.Kind == change.Float || t.Kind == change.Double }

// Numeric reports whether a type is that of numbers of up to 38 digits on each side of the point.
func Numeric(t change.Type) bool {
	return Floating(t) || wholeDigits(t) >= 0 && wholeDigits(t) <= 38 && t.Scale <= 38
}

// Join returns the first column, with the least type that holds the values of both.
func Join(a, b change.Column) change.Column {
	if b.SourceType == Unknown {
		return a
	} else if a.SourceType == Unknown {
		a.Type, a.SourceType = b.Type, b.SourceType
		return a
	}
	x, y, guessed := a.Type, b.Type, a.SourceType == Guessed || b.SourceType == Guessed
	if Floating(x) || x.Kind == change.Timestamp {
		x, y = y, x
	}
	switch {
	case x == y:
	case x.Kind == change.Int32 && y.Kind == change.Int64 || x.Kind == change.Int64 && y.Kind == change.Int32:
		a.Type = change.Type{Kind: change.Int64}
	case wholeDigits(x) >= 0 && wholeDigits(y) >= 0:
		a.Type = DecimalType(max(wholeDigits(x), wholeDigits(y)), max(x.Scale, y.Scale))
	case Floating(y) && (Floating(x) || x.Kind == change.Int32 || guessed && wholeDigits(x) >= 0 && x.Scale <= 18):
		a.Type = change.Type{Kind: change.Double}
	case x.Kind.Dated() && y.Kind == change.Timestamp:
		a.Type = y
	case x.Kind.Dated() && y.Kind.Dated():
		a.Type = change.Type{Kind: change.DateTime}
	default:
		a.Type = change.Type{Kind: change.Text}
	}
	if a.SourceType == Guessed {
		a.SourceType = b.SourceType
	}
	return a
}
