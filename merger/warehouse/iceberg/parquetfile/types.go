// Package parquetfile writes typed columns as Parquet in Iceberg's types, and reads chosen rows back.
//
// Every value comes back exactly as it was written. TestEveryTypeComesBack holds it to that.
package parquetfile

import (
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"millrace/change"
)

// Field is a column of a table. Files know it by its id.
type Field struct {
	ID   int
	Name string
	change.Type
}

const (
	maxDigits = 38
	day       = 86400_000_000
)

// TypeOf is the Iceberg type that holds all values of a type. A time of day is text, since Spark cannot read a table that has Iceberg's.
func TypeOf(t change.Type) iceberg.Type {
	switch t.Kind {
	case change.Bool:
		return iceberg.PrimitiveTypes.Bool
	case change.Int32:
		return iceberg.PrimitiveTypes.Int32
	case change.Int64, change.Duration:
		return iceberg.PrimitiveTypes.Int64
	case change.Uint64, change.Bits64:
		return iceberg.DecimalTypeOf(20, 0)
	case change.Float:
		return iceberg.PrimitiveTypes.Float32
	case change.Double:
		return iceberg.PrimitiveTypes.Float64
	case change.Bytes:
		return iceberg.PrimitiveTypes.Binary
	case change.Date:
		return iceberg.PrimitiveTypes.Date
	case change.DateTime:
		return iceberg.PrimitiveTypes.Timestamp
	case change.Timestamp:
		return iceberg.PrimitiveTypes.TimestampTz
	}
	if digits := max(t.Precision, t.Scale, 1); t.Kind == change.Decimal && digits <= maxDigits {
		return iceberg.DecimalTypeOf(digits, t.Scale)
	}
	return iceberg.PrimitiveTypes.String
}

// TypeFor is a type that TypeOf gives an Iceberg type for, if there is one.
func TypeFor(stored iceberg.Type) (change.Type, bool) {
	if d, ok := stored.(iceberg.DecimalType); ok {
		return change.Type{Kind: change.Decimal, Precision: d.Precision(), Scale: d.Scale()}, true
	}
	for _, kind := range []change.Kind{
		change.Text, change.Bool, change.Int32, change.Int64, change.Float, change.Double, change.Bytes, change.Date, change.DateTime, change.Timestamp,
	} {
		if t := (change.Type{Kind: kind}); TypeOf(t).Equals(stored) {
			return t, true
		}
	}
	return change.Type{}, false
}

// Promotes reports whether the files of a column can stay as they are when it goes from one type to another.
func Promotes(from, to change.Type) bool {
	a, b := TypeOf(from), TypeOf(to)
	x, fromDecimal := a.(iceberg.DecimalType)
	y, toDecimal := b.(iceberg.DecimalType)
	switch {
	case fromDecimal && toDecimal:
		return x.Scale() == y.Scale() && x.Precision() <= y.Precision() && (to.Kind == change.Decimal || from.Kind != change.Decimal)
	case from.Kind == change.Decimal && to.Kind == change.Decimal:
		return a.Equals(b) && from.Scale == to.Scale && from.Precision <= to.Precision
	}
	return from == to || from.Kind == change.Int32 && to.Kind == change.Int64 || from.Kind == change.Float && to.Kind == change.Double ||
		from.Kind == change.JSON && to.Kind == change.Text
}

// node is a field's column in a file.
func node(name string, f Field, required bool) (schema.Node, error) {
	var logical schema.LogicalType = schema.NoLogicalType{}
	physical, length := parquet.Types.ByteArray, -1
	switch t := TypeOf(f.Type).(type) {
	case iceberg.BooleanType:
		physical = parquet.Types.Boolean
	case iceberg.Int32Type:
		physical = parquet.Types.Int32
	case iceberg.Int64Type:
		physical = parquet.Types.Int64
	case iceberg.Float32Type:
		physical = parquet.Types.Float
	case iceberg.Float64Type:
		physical = parquet.Types.Double
	case iceberg.DateType:
		physical, logical = parquet.Types.Int32, schema.DateLogicalType{}
	case iceberg.TimestampType, iceberg.TimestampTzType:
		physical, logical = parquet.Types.Int64, schema.NewTimestampLogicalType(f.Kind == change.Timestamp, schema.TimeUnitMicros)
	case iceberg.StringType:
		logical = schema.StringLogicalType{}
	case iceberg.DecimalType:
		logical = schema.NewDecimalLogicalType(int32(t.Precision()), int32(t.Scale()))
		switch {
		case t.Precision() <= 9:
			physical = parquet.Types.Int32
		case t.Precision() <= 18:
			physical = parquet.Types.Int64
		default: // the fewest bytes that hold the digits and a sign
			physical, length = parquet.Types.FixedLenByteArray, int(math.Ceil((float64(t.Precision())*math.Log2(10)+1)/8))
		}
	}
	repetition := parquet.Repetitions.Optional
	if required {
		repetition = parquet.Repetitions.Required
	}
	return schema.NewPrimitiveNodeLogical(name, repetition, logical, physical, length, int32(f.ID))
}
