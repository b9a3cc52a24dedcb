package bigquery

import (
	"fmt"
	"slices"

	bq "cloud.google.com/go/bigquery"

	"millrace/change"
)

// fieldType is the type of a column of staging or the replica.
func fieldType(t change.Type) bq.FieldType {
	whole := t.Precision - t.Scale
	switch t.Kind {
	case change.Bool:
		return bq.BooleanFieldType
	case change.Int32, change.Int64:
		return bq.IntegerFieldType
	case change.Uint64, change.Bits64:
		return bq.NumericFieldType
	case change.Float, change.Double:
		return bq.FloatFieldType
	case change.Bytes:
		return bq.BytesFieldType
	case change.Date:
		return bq.DateFieldType
	case change.DateTime:
		return bq.DateTimeFieldType
	case change.Timestamp:
		return bq.TimestampFieldType
	case change.Time:
		return bq.TimeFieldType
	case change.Duration:
		return bq.IntervalFieldType
	case change.Decimal:
		if whole <= 29 && t.Scale <= 9 {
			return bq.NumericFieldType
		} else if whole <= 38 && t.Scale <= 38 {
			return bq.BigNumericFieldType
		}
	}
	return bq.StringFieldType
}

// loadType is the type that a value is loaded as. A statement makes the others from those.
func loadType(t change.Type) bq.FieldType {
	switch field := fieldType(t); field {
	case bq.IntervalFieldType:
		return bq.IntegerFieldType
	case bq.BigNumericFieldType:
		return bq.StringFieldType
	default:
		return field
	}
}

// typed converts a value from its loadType.
func typed(value string, t change.Type) string {
	switch fieldType(t) {
	case bq.IntervalFieldType:
		return "INTERVAL " + value + " MICROSECOND"
	case bq.BigNumericFieldType:
		return "CAST(" + value + " AS BIGNUMERIC)"
	}
	return value
}

func avroType(t change.Type) string {
	const logical = `{"type":%q,"logicalType":%q}`
	switch loadType(t) {
	case bq.BooleanFieldType:
		return `"boolean"`
	case bq.IntegerFieldType:
		return `"long"`
	case bq.FloatFieldType:
		return `"double"`
	case bq.BytesFieldType:
		return `"bytes"`
	case bq.DateFieldType:
		return fmt.Sprintf(logical, "int", "date")
	case bq.DateTimeFieldType:
		return fmt.Sprintf(logical, "long", "local-timestamp-micros")
	case bq.TimestampFieldType:
		return fmt.Sprintf(logical, "long", "timestamp-micros")
	case bq.TimeFieldType:
		return fmt.Sprintf(logical, "long", "time-micros")
	case bq.NumericFieldType:
		return fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":%d,"scale":%d}`, 29+t.Scale, t.Scale)
	}
	return `"string"`
}

// sqlType is a field's type as SQL spells it.
func sqlType(t bq.FieldType) string {
	switch t {
	case bq.IntegerFieldType:
		return "INT64"
	case bq.FloatFieldType:
		return "FLOAT64"
	case bq.BooleanFieldType:
		return "BOOL"
	}
	return string(t)
}

func clusterable(t bq.FieldType) bool {
	return slices.Contains([]bq.FieldType{
		bq.BigNumericFieldType, bq.BooleanFieldType, bq.DateFieldType, bq.DateTimeFieldType, bq.IntegerFieldType, bq.NumericFieldType, bq.StringFieldType, bq.TimestampFieldType,
	}, t)
}
