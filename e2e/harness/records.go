package harness

import (
	"bufio"
	"cmp"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"

	"millrace/change"
)

// Record is one record of a file, as goavro reads it.
type Record struct {
	File     string
	Envelope map[string]any
	Meta     map[string]any
	Payload  map[string]any
}

// Plain takes a value out of goavro's form for a union.
func Plain(v any) any {
	if union, ok := v.(map[string]any); ok {
		for _, inner := range union {
			return inner
		}
	}
	return v
}

// Sequence is the record's place in the stream.
func (r Record) Sequence() int64 { return r.Meta["sequence"].(int64) }

// Deleted reports whether the record is a delete.
func (r Record) Deleted() bool { return Plain(r.Meta["is_deleted"]).(bool) }

// Backfilled reports whether a backfill read the record.
func (r Record) Backfilled() bool {
	return strings.Contains(r.Envelope["read_method"].(string), "backfill")
}

// CompareAsConsumer orders two records as Datastream's consumers do.
func CompareAsConsumer(t *testing.T, a, b Record) int {
	fields := func(r Record) (int64, string, int64) {
		keys := r.Envelope["sort_keys"].([]any)
		millis, file := Plain(keys[0]).(int64), Plain(keys[1]).(string)
		stamp := r.Envelope["source_timestamp"].(interface{ UnixMilli() int64 }).UnixMilli()
		if len(keys) == 2 && millis == stamp && file == Plain(r.Meta["lsn"]) { // PostgreSQL's
			return millis, file, 0
		}
		position := Plain(keys[2]).(int64)
		if millis != stamp || millis%1000 != 0 || file != Plain(r.Meta["log_file"]) || position != Plain(r.Meta["log_position"]) {
			t.Fatalf("sort_keys %v disagree with %v", keys, r.Meta)
		}
		return millis, file, position
	}
	ta, fa, pa := fields(a)
	tb, fb, pb := fields(b)
	return cmp.Or(cmp.Compare(ta, tb), cmp.Compare(fa, fb), cmp.Compare(pa, pb))
}

// Files returns the path of every file under the default prefix, from the bucket's root.
func (r *Replica) Files() (names []string) {
	root := r.Path("bucket")
	err := fs.WalkDir(os.DirFS(root), change.DefaultPrefix, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			names = append(names, path)
		}
		return err
	})
	if !os.IsNotExist(err) {
		Must(r.T, err)
	}
	return names
}

// Records reads every file with goavro, and returns each table's records in order.
func (r *Replica) Records() map[string][]Record {
	r.T.Helper()
	tables := map[string][]Record{}
	for _, name := range r.Files() {
		file, err := os.Open(r.Path("bucket", name))
		Must(r.T, err)
		in, err := goavro.NewOCFReader(bufio.NewReader(file))
		Must(r.T, err)
		for in.Scan() {
			datum, err := in.Read()
			Must(r.T, err)
			envelope := datum.(map[string]any)
			rec := Record{name, envelope, envelope["source_metadata"].(map[string]any), envelope["payload"].(map[string]any)}
			table := rec.Meta["table"].(string)
			tables[table] = append(tables[table], rec)
		}
		Must(r.T, in.Err())
		Must(r.T, file.Close())
	}
	for _, records := range tables {
		slices.SortStableFunc(records, func(a, b Record) int { return cmp.Compare(a.Sequence(), b.Sequence()) })
		for i := 1; i < len(records); i++ {
			a, b := records[i-1], records[i]
			if order := cmp.Compare(a.Sequence(), b.Sequence()); CompareAsConsumer(r.T, a, b) != order || order == 0 && !a.Backfilled() {
				r.T.Fatalf("a consumer would not order these as their sequences do:\n%v\n%v", a.Envelope, b.Envelope)
			}
		}
	}
	return tables
}
