package lake

import (
	"bytes"
	"encoding/binary"
	"regexp"
	"slices"

	"github.com/apache/iceberg-go"
)

// These mend what iceberg-go writes in a way that other engines misread. TestEnginesPrunePartitions holds them to that.

var unscaled = regexp.MustCompile(`("precision":\d+),"size"`)

// withScales spells out a decimal's scale of 0 in a manifest's header. Without it PyIceberg fails, and DuckDB skips rows.
func withScales(manifest []byte) []byte {
	const key = "\x16avro.schema"
	before, rest, _ := bytes.Cut(manifest, []byte(key))
	size, n := binary.Varint(rest)
	schema := unscaled.ReplaceAll(rest[n:n+int(size)], []byte(`$1,"scale":0,"size"`))
	return slices.Concat(before, binary.AppendVarint([]byte(key), int64(len(schema))), schema, rest[n+int(size):])
}

// withEmptyBounds keeps a bound that is the empty string from being written as null, for which engines skip the whole manifest.
func withEmptyBounds(m iceberg.ManifestFile) iceberg.ManifestFile {
	summaries := m.Partitions()
	for _, summary := range summaries {
		for _, bound := range []*[]byte{summary.LowerBound, summary.UpperBound} {
			if bound != nil && *bound == nil {
				*bound = []byte{}
			}
		}
	}
	return iceberg.NewManifestFile(m.Version(), m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		Content(m.ManifestContent()).SequenceNum(m.SequenceNum(), m.MinSequenceNum()).Partitions(summaries).
		AddedFiles(m.AddedDataFiles()).ExistingFiles(m.ExistingDataFiles()).DeletedFiles(m.DeletedDataFiles()).
		AddedRows(m.AddedRows()).ExistingRows(m.ExistingRows()).DeletedRows(m.DeletedRows()).Build()
}
