package files_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"

	"millrace/e2e/harness"
)

func TestPostgresFilesAreDatastreams(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec(harness.EveryPostgresType)
	r := harness.NewReplica(t, s, "--only=capture")
	r.Sync()
	s.Exec("UPDATE kinds SET b = false;\nUPDATE kinds SET id = 2;\nDELETE FROM kinds")
	r.Sync()
	var changes []string
	records := r.Records()["kinds"]
	for _, c := range records {
		changes = append(changes, fmt.Sprint(c.Envelope["read_method"], " ", harness.Plain(c.Meta["change_type"]), " ", c.Deleted(), " ", c.Meta["tx_id"] != nil, len(harness.Plain(c.Meta["lsn"]).(string))))
	}
	if want := []string{
		"postgresql-backfill INSERT false false 0", "postgresql-cdc UPDATE false true 17", "postgresql-cdc UPDATE-DELETE true true 17",
		"postgresql-cdc UPDATE-INSERT false true 17", "postgresql-cdc DELETE true true 17",
	}; !slices.Equal(changes, want) {
		t.Fatalf("the changes are %q", changes)
	}
	for _, c := range records[:2] {
		for field, want := range map[string]string{
			"y": "map[bytes:[0 255]]", "bits": "map[bytes:[49 48 49]]", "day": "map[int.date:2024-02-29 00:00:00 +0000 UTC]", "n": "map[string:1.500]", "gone": "<nil>",
			"span": "map[interval:map[hours:72 micros:90000000000 months:14]]", "z": "map[timeTz:map[offset:-5h30m0s time:1h2m3s]]",
			"at": "map[timestampTz:map[offset:0s timestamp:2001-09-09 01:46:40.5 +0000 UTC]]", "p": "map[string:(1,2)]",
		} {
			if got := fmt.Sprint(c.Payload[field]); got != want {
				t.Errorf("%s is %s, want %s", field, got, want)
			}
		}
		if got := arrayJSON(harness.Plain(c.Payload["r"]).(map[string]any)); got != "[[7,null]]" {
			t.Errorf("the array is %s", got)
		}
	}
}

func TestPostgresRecordsMatchDatastreams(t *testing.T) {
	t.Parallel()
	google := readReal(t, filepath.Join(realFiles(t), "postgresql-cdc-bytea-arrays.avro"))[0]
	s := harness.Postgres(t)
	s.Exec("CREATE TABLE public.source_table (integer_field int PRIMARY KEY, integer_array_field int[], string_array text[], json_column json[], jsonb_column jsonb[], binary_content bytea, uuid_array uuid[])")
	r := harness.NewReplica(t, s, "--only=capture")
	r.Sync()
	s.Exec("INSERT INTO source_table VALUES (1)")
	r.Sync()
	theirs, ours := avroSchema(t, filepath.Join(realFiles(t), "postgresql-cdc-bytea-arrays.avro")), avroSchema(t, r.Path("bucket", r.Files()[0]))
	if ours = additions.ReplaceAllString(ours, ""); ours != theirs {
		t.Errorf("the schemas differ:\n  ours: %s\ntheirs: %s", ours, theirs)
	}
	own := r.Records()["source_table"][0]
	for _, field := range []string{"object", "read_method"} {
		if own.Envelope[field] != google.Envelope[field] {
			t.Errorf("%s is %v, and %v in Datastream's", field, own.Envelope[field], google.Envelope[field])
		}
	}
	for _, c := range []harness.Record{own, google} { // which checks that their sort_keys are the time and the LSN
		harness.CompareAsConsumer(t, c, c)
	}
	if harness.Plain(own.Meta["change_type"]) != harness.Plain(google.Meta["change_type"]) || own.Deleted() != google.Deleted() {
		t.Errorf("ours is %v, and Datastream's %v", own.Envelope, google.Envelope)
	}
}

var additions = regexp.MustCompile(`,"millrace":\{[^{}]*\}|,\{"name":"sequence","type":"long"\},\{"name":"original",[^{}]*\}`)

func avroSchema(t *testing.T, path string) string {
	file, err := goavro.NewOCFReader(strings.NewReader(harness.ReadText(t, path)))
	harness.Must(t, err)
	return string(file.MetaData()["avro.schema"])
}
