package merger_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/linkedin/goavro/v2"
)

// field is a value of one of Datastream's records: its Avro type, and its value in Avro's own JSON and in Datastream's.
type field struct{ name, avroType, branch, avro, json string }

func text(name, value string) field {
	quoted, _ := json.Marshal(value)
	return field{name, `"string"`, "string", string(quoted), string(quoted)}
}

func typed(name, kind string, value any) field {
	return field{name, `"` + kind + `"`, kind, fmt.Sprint(value), fmt.Sprint(value)}
}

func null(f field) field { f.avro, f.json = "null", "null"; return f }

// event is a change as Datastream would write it.
type event struct {
	source, table string
	key           []string
	millis, place int64
	change        string
	backfill      bool
	uuid          string
	payload       []field
}

func (e event) metadata() []field {
	keys, _ := json.Marshal(append([]string{}, e.key...))
	fields := []field{
		text("table", e.table), text("change_type", e.change), typed("is_deleted", "boolean", strings.HasSuffix(e.change, "DELETE")),
		{"primary_keys", `{"type":"array","items":"string"}`, "array", string(keys), string(keys)},
	}
	switch {
	case e.source == "sqlserver":
		fields[3].name = "replication_index"
		lsn := map[bool]string{false: fmt.Sprintf("%08x:%08x:%04x", 9+e.place/30, 0xf8+e.place%30/2, e.place%30%2)}[e.backfill]
		return append(fields, text("schema", "s"), text("database", "depot"), text("lsn", lsn))
	case e.source == "mysql" && e.backfill:
		return append(fields, text("database", "s"), text("log_file", ""), typed("log_position", "long", 0))
	case e.source == "mysql": // whose files' numbers outgrow their six digits
		return append(fields, text("database", "s"), text("log_file", fmt.Sprintf("bin.%06d", 999_998+e.place/20)), typed("log_position", "long", 95+e.place%20))
	case e.source == "postgresql" && e.backfill:
		return append(fields, text("schema", "s"), text("lsn", ""))
	case e.source == "postgresql":
		return append(fields, text("schema", "s"), text("lsn", fmt.Sprintf("%X/%X", 15+e.place/30, 0xFFFFF0+e.place%30)))
	}
	return append(fields, text("schema", "s"), text("database", "XE"), text("row_id", "AAA"+e.payload[0].json), typed("scn", "long", 990+e.place/3),
		typed("ssn", "long", 9+e.place%3), text("rs_id", " 0x01 "))
}

func (e event) envelope() []field {
	method, stamp := e.source+"-cdc", time.UnixMilli(e.millis).UTC().Format(`"2006-01-02T15:04:05.000Z"`)
	if e.backfill {
		method = e.source + "-backfill"
	}
	at := func(name string) field { return field{name, `"long"`, "long", fmt.Sprint(e.millis), stamp} }
	return []field{text("uuid", e.uuid), at("read_timestamp"), at("source_timestamp"), text("read_method", method), text("stream_name", "stream")}
}

func members(fields []field, format func(field) string) string {
	parts := make([]string, len(fields))
	for i, f := range fields {
		parts[i] = format(f)
	}
	return strings.Join(parts, ",")
}

func (e event) schema() string {
	nullable := func(f field) string { return fmt.Sprintf(`{"name":%q,"type":["null",%s]}`, f.name, f.avroType) }
	return fmt.Sprintf(`{"type":"record","name":"top","fields":[%s,{"name":"source_metadata","type":{"type":"record","name":"source_metadata","fields":[%s]}},`+
		`{"name":"payload","type":{"type":"record","name":"payload","fields":[%s]}}]}`, members(e.envelope(), nullable), members(e.metadata(), nullable), members(e.payload, nullable))
}

func (e event) record(value func(field) string) string {
	member := func(f field) string { return fmt.Sprintf("%q:%s", f.name, value(f)) }
	return fmt.Sprintf(`{%s,"source_metadata":{%s},"payload":{%s}}`, members(e.envelope(), member), members(e.metadata(), member), members(e.payload, member))
}

// encode makes a file of the form that its name gives. For Avro, the events must have one schema.
func (r *rig) encode(name string, events ...event) []byte {
	var file bytes.Buffer
	if plain, zipped := strings.CutSuffix(name, ".gz"); zipped {
		z := gzip.NewWriter(&file)
		_, err := z.Write(r.encode(plain, events...))
		must(r.T, errors.Join(err, z.Close()))
		return file.Bytes()
	} else if strings.HasSuffix(name, ".avro") {
		// goavro would convert the values of logical types, so its codec has none, and the header is put right after.
		schema := events[0].schema()
		hidden := strings.ReplaceAll(schema, "logicalType", "hidden_type")
		w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &file, Schema: hidden, CompressionName: []string{"null", "deflate", "snappy"}[len(events)%3]})
		must(r.T, err)
		for _, e := range events {
			datum, _, err := w.Codec().NativeFromTextual([]byte(e.record(func(f field) string {
				if f.avro == "null" {
					return f.avro
				}
				return fmt.Sprintf("{%q:%s}", f.branch, f.avro)
			})))
			must(r.T, err)
			must(r.T, w.Append([]any{datum}))
		}
		return bytes.Replace(file.Bytes(), []byte(hidden), []byte(schema), 1)
	}
	var lines []string
	for _, e := range events {
		lines = append(lines, e.record(func(f field) string { return f.json }))
	}
	return []byte(strings.Join(lines, "\n"))
}

// land puts a file under the prefix, and returns its path.
func (r *rig) land(name string, data []byte) string {
	r.options.Datastream.Wanted = true
	path := filepath.Join(r.dir, "bucket", string(layout), name)
	must(r.T, os.MkdirAll(filepath.Dir(path), 0o700))
	must(r.T, os.WriteFile(path, data, 0o600))
	return path
}

func (r *rig) deliver(name string, events ...event) string {
	return r.land(name, r.encode(name, events...))
}

// at is a change to the MySQL table t, whose key is k.
func at(place int64, change string, k int, more ...field) event {
	return event{source: "mysql", table: "t", key: []string{"k"}, millis: 1e12, place: place, change: change, uuid: "same", payload: append([]field{typed("k", "int", k)}, more...)}
}
