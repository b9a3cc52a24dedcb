package duckdb

import (
	"fmt"
	"strings"

	duck "github.com/duckdb/duckdb-go-bindings"

	"millrace/change"
)

const maxDecimalWidth = 38

// decimalWidth leaves room for a digit before the point: without one DuckDB
// prints 0.5 as .5.
func decimalWidth(t change.Type) int { return max(t.Precision, t.Scale+1) }

func columnType(t change.Type) (string, duck.Type) {
	switch t.Kind {
	case change.Bool:
		return "BOOLEAN", duck.TypeBoolean
	case change.Int32:
		return "INTEGER", duck.TypeInteger
	case change.Int64:
		return "BIGINT", duck.TypeBigInt
	case change.Uint64, change.Bits64:
		return "UBIGINT", duck.TypeUBigInt
	case change.Float:
		return "FLOAT", duck.TypeFloat
	case change.Double:
		return "DOUBLE", duck.TypeDouble
	case change.JSON:
		return "JSON", duck.TypeVarchar
	case change.Bytes:
		return "BLOB", duck.TypeBlob
	case change.Date:
		return "DATE", duck.TypeDate
	case change.DateTime:
		return "TIMESTAMP", duck.TypeTimestamp
	case change.Timestamp:
		return "TIMESTAMPTZ", duck.TypeTimestampTZ
	case change.Time:
		return "TIME", duck.TypeTime
	case change.Duration:
		return "INTERVAL", duck.TypeInterval
	}
	if t.Kind == change.Decimal && decimalWidth(t) <= maxDecimalWidth {
		return fmt.Sprintf("DECIMAL(%d,%d)", decimalWidth(t), t.Scale), duck.TypeDecimal
	}
	return "VARCHAR", duck.TypeVarchar
}

func sqlType(t change.Type) string {
	name, _ := columnType(t)
	return name
}

// holds reports whether a column has the type that sqlType gives.
func holds(have duck.LogicalType, t change.Type) bool {
	_, id := columnType(t)
	return duck.GetTypeId(have) == id &&
		(id != duck.TypeDecimal || int(duck.DecimalWidth(have)) == decimalWidth(t) && int(duck.DecimalScale(have)) == t.Scale)
}

// parseType undoes sqlType, as far as DuckDB's own name for a type says.
func parseType(name string) change.Type {
	t := change.Type{Kind: change.Decimal}
	if _, err := fmt.Sscanf(name, "DECIMAL(%d,%d)", &t.Precision, &t.Scale); err == nil {
		return t
	}
	name = strings.Replace(name, " WITH TIME ZONE", "TZ", 1)
	for _, kind := range []change.Kind{
		change.Bool, change.Int32, change.Int64, change.Uint64, change.Float, change.Double, change.JSON, change.Bytes,
		change.Date, change.DateTime, change.Timestamp, change.Time, change.Duration,
	} {
		if sqlType(change.Type{Kind: kind}) == name {
			return change.Type{Kind: kind}
		}
	}
	return change.Type{Kind: change.Text}
}
