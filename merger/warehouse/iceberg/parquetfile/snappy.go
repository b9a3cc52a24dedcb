package parquetfile

import (
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/s2"
)

// fastSnappy writes the same format as the library's codec, in half the time.
type fastSnappy struct{ compress.Codec }

func (fastSnappy) Encode(into, data []byte) []byte { return s2.EncodeSnappy(into, data) }

func (c fastSnappy) EncodeLevel(into, data []byte, _ int) []byte { return c.Encode(into, data) }

// The library takes a codec only through its registry.
func init() {
	if usual, err := compress.GetCodec(compress.Codecs.Snappy); err == nil {
		compress.RegisterCodec(compress.Codecs.Snappy, fastSnappy{usual})
	}
}
