package parquetfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// maxBound is the longest value that may bound a column.
const maxBound = 1 << 10

// bounds are the statistics of a page or of a column in a row group. Engines skip what they rule out, so they must enclose every value.
type bounds struct {
	// least and most are nil until there is a value, and are encoded as Parquet's statistics are.
	least, most []byte
	// unknown is true if some value is not between them.
	unknown bool
	nulls   int
}

// enclose widens the bounds to a range of values.
func (b *bounds) enclose(least, most []byte, of parquet.Type) {
	if b.unknown || len(least) > maxBound || len(most) > maxBound {
		b.unknown = true
		return
	}
	if b.least == nil || compareStored(least, b.least, of) < 0 {
		b.least = append([]byte{}, least...)
	}
	if b.most == nil || compareStored(most, b.most, of) > 0 {
		b.most = append([]byte{}, most...)
	}
}

func (b *bounds) add(page *bounds, of parquet.Type) {
	b.unknown, b.nulls = b.unknown || page.unknown, b.nulls+page.nulls
	if page.least != nil {
		b.enclose(page.least, page.most, of)
	}
}

func (b *bounds) statistics(of *schema.Column) metadata.EncodedStatistics {
	s := metadata.EncodedStatistics{Signed: of.SortOrder() == schema.SortSIGNED, AllNullValue: b.least == nil && !b.unknown}
	s.SetNullCount(int64(b.nulls))
	if b.least != nil && !b.unknown {
		s.SetMin(b.least).SetMax(b.most)
	}
	return s
}

func compareStored(a, b []byte, of parquet.Type) int {
	le := binary.LittleEndian
	switch of {
	case parquet.Types.Int32:
		return cmp.Compare(int32(le.Uint32(a)), int32(le.Uint32(b)))
	case parquet.Types.Int64:
		return cmp.Compare(int64(le.Uint64(a)), int64(le.Uint64(b)))
	case parquet.Types.Float:
		return cmp.Compare(math.Float32frombits(le.Uint32(a)), math.Float32frombits(le.Uint32(b)))
	case parquet.Types.Double:
		return cmp.Compare(math.Float64frombits(le.Uint64(a)), math.Float64frombits(le.Uint64(b)))
	case parquet.Types.FixedLenByteArray: // a decimal, which begins with its sign
		return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b))
	}
	return bytes.Compare(a, b)
}
