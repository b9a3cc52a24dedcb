package dataflow

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/deadletter"
	"millrace/merger/schema"
	"millrace/merger/warehouse"
)

// The fields of a flat row that are no columns, unless the settings ask for them.
const (
	streamField  = "_metadata_stream"
	schemaField  = "_metadata_schema"
	tableField   = "_metadata_table"
	sourceField  = "_metadata_source"
	txField      = "_metadata_tx_id"
	keysField    = "_metadata_primary_keys"
	errorField   = "_metadata_error"
	retriesField = "_metadata_retry_count"

	databaseField = "_metadata_database"
)

// IgnoredFields are the template's default.
func IgnoredFields() []string {
	return []string{streamField, schemaField, tableField, sourceField, txField, "_metadata_dlq_reconsumed", keysField, errorField, retriesField}
}

// flat is an event as the template's transforms see it: the row's fields and the metadata side by side.
type flat struct {
	avro.Fields
	order string
	// rewritten names the fields that a transform has changed.
	rewritten []string
	// misfits are the columns whose declared types do not hold their new values.
	misfits []change.Column
}

func (f *flat) hexBytes() bool { return f.Get(warehouse.SourceTypeColumn).Text == "mysql" }

func (f *flat) add(name string, kind change.Kind, text string) {
	f.Fields = append(f.Fields, avro.Field{Name: name, Column: change.Column{Name: name, Type: change.Type{Kind: kind}}, Text: text})
}

func (f *flat) copy(name string, kind change.Kind, from *avro.Field) {
	f.add(name, kind, from.Text)
	f.Fields[len(f.Fields)-1].Null = from.Null
}

// millisOf reads an envelope's time, which is a number or ISO text.
func millisOf(e *avro.Event, name string) (int64, error) {
	text := e.Envelope.Get(name).Text
	millis, err := strconv.ParseInt(text, 10, 64)
	if stamp, ok := row.Coerce(text, change.Type{Kind: change.Timestamp}, false); err != nil && ok {
		var at time.Time
		at, err = time.Parse(time.RFC3339, stamp)
		millis = at.UnixMilli()
	}
	if err != nil || millis < 0 || time.UnixMilli(millis).UTC().Year() > 9999 {
		return 0, fmt.Errorf("%w: a record's %s is missing or is no time", avro.ErrDamaged, name)
	}
	return millis, nil
}

// sqlServerKeys is where that source has what the others have in primary_keys.
const sqlServerKeys = "replication_index"

func knownSource(sourceType string) bool {
	return slices.ContainsFunc([]string{"mysql", "postgres", "oracle", "sqlserver"}, func(kind string) bool { return strings.HasPrefix(sourceType, kind) })
}

// flatten gives an event the order of one of Datastream's, unless it has one already. It is the file's row of that number.
func (r *Router) flatten(e *avro.Event, order string, number int64, fromJSON bool) (*flat, error) {
	source, method := e.Source, e.Envelope.Get("read_method").Text
	table := tableOf(e)
	millis, err := millisOf(e, "source_timestamp")
	read, readErr := millisOf(e, "read_timestamp")
	if err = cmp.Or(err, readErr); err == nil && (table.Schema == "" || table.Table == "" || method == "") {
		err = fmt.Errorf("%w: a record does not give its schema, its table and its read_method", avro.ErrDamaged)
	}
	keys := source.Get("primary_keys")
	if keys.Name == "" {
		keys = source.Get(sqlServerKeys)
	}
	sourceType, _, _ := strings.Cut(method, "-")
	if err == nil && !knownSource(sourceType) && (strings.Contains(method, "-") || keys.Name == "") { // a method may name no source
		err = fmt.Errorf("%w: the read_method %.40q is not one of MySQL, PostgreSQL, Oracle or SQL Server, whose keys and order are known", avro.ErrDamaged, method)
	}
	if err != nil {
		return nil, err
	}
	kind := source.Get("change_type")
	deleted := source.Get("is_deleted").Text == "true" || kind.Text == change.Delete.String() || kind.Text == change.UpdateDelete.String()
	f := &flat{Fields: append(make(avro.Fields, 0, len(e.Payload)+24), e.Payload...), order: order}
	if order == "" {
		f.order = eventOrder(e, millis, read, number, deleted)
	}
	f.add(streamField, change.Text, cmp.Or(r.Shaping.Stream, e.Envelope.Get("stream_name").Text))
	f.add(warehouse.TimeColumn, change.Int64, strconv.FormatInt(millis/1000, 10))
	f.add(warehouse.ReadTimeColumn, change.Int64, strconv.FormatInt(read/1000, 10))
	f.add(warehouse.StagedAtColumn, change.Int64, r.began)
	f.add(warehouse.ReadMethodColumn, change.Text, method)
	f.add(warehouse.SourceTypeColumn, change.Text, sourceType)
	f.add(warehouse.DeletedColumn, change.Bool, strconv.FormatBool(deleted))
	f.add(schemaField, change.Text, table.Schema)
	f.copy(tableField, change.Text, source.Get("table"))
	f.copy(warehouse.ChangeTypeColumn, change.Text, kind)
	f.copy(keysField, change.JSON, keys)
	f.copy(warehouse.UUIDColumn, change.Text, e.Envelope.Get("uuid"))
	if fromJSON && order == "" {
		f.copy(databaseField, change.Text, source.Get("database"))
	}
	f.addPosition(source, fromJSON)
	if sequence := source.Get("sequence"); order != "" {
		f.copy(warehouse.SequenceColumn, change.Int64, sequence)
	}
	if original := originals(e); original != "" {
		f.add(warehouse.OriginalColumn, change.JSON, original)
	}
	if r.Shaping.Transform != nil || !r.ignored[sourceField] {
		f.add(sourceField, change.JSON, (&flat{Fields: source}).json())
	}
	for i := range e.Payload { // a column of the source's gives way to the metadata
		if c := &f.Fields[i]; strings.HasPrefix(c.Name, "_metadata_") && (reserved(c.Name) || f.Fields[len(e.Payload):].Get(c.Name).Name != "") {
			c.Name, c.Column.Name = c.Name+"_2", c.Column.Name+"_2"
		}
	}
	return f, nil
}

func reserved(name string) bool {
	return name == warehouse.OrderColumn || name == warehouse.RoundColumn || warehouse.MetadataIndex(name) >= 0
}

func (f *flat) addPosition(source avro.Fields, fromJSON bool) {
	switch file, offset := logPlace(source); {
	case source.Get("lsn").Name != "":
		f.copy(warehouse.LSNColumn, change.Text, source.Get("lsn"))
		f.copy(txField, change.Text, source.Get("tx_id"))
	case source.Get("schema").Name != "":
		f.copy(warehouse.RowIDColumn, change.Text, source.Get("row_id"))
		f.copy(warehouse.SCNColumn, change.Text, source.Get("scn"))
		f.copy(warehouse.SSNColumn, change.Int64, source.Get("ssn"))
		f.copy(warehouse.RSIDColumn, change.Text, source.Get("rs_id"))
		f.copy(txField, change.Text, source.Get("tx_id"))
	case fromJSON:
		f.copy(warehouse.LogFileColumn, change.Text, file)
		f.copy(warehouse.PositionColumn, change.Int64, offset)
	default:
		f.copy(warehouse.LogFileColumn, change.Text, file)
		f.copy(warehouse.PositionColumn, change.Text, offset)
	}
}

func originals(e *avro.Event) string {
	var members []string
	for _, f := range e.Payload {
		if f.Original != "" {
			members = append(members, row.Quote(f.Column.Name)+":"+row.Quote(f.Original))
		}
	}
	if members == nil {
		return e.Source.Get("original").Text
	}
	return "{" + strings.Join(members, ",") + "}"
}

// spelt is a field's value as the template gives it.
func spelt(f *avro.Field, hexBytes bool) string {
	text := row.Spell(f.Text, f.Column.Type, hexBytes)
	switch kind := f.Column.Kind; {
	case f.Null:
		return "null"
	case f.Nested != "":
		return f.Nested
	case kind == change.Date && hexBytes: // MySQL's are times in the files
		return `"` + text + `T00:00:00Z"`
	case kind == change.JSON && (f.Column.SourceType == row.Guessed || f.Name == keysField || f.Name == sourceField || f.Name == "primary_keys" || f.Name == sqlServerKeys):
		return text
	case kind == change.Text || kind == change.JSON || kind == change.Bytes:
	case (kind == change.Decimal || kind == change.Uint64) && f.Column.SourceType != row.Guessed:
	case gjson.Valid(text):
		return text
	}
	return row.Quote(text)
}

func (f *flat) json() string {
	out, hexBytes := make([]byte, 0, 48*len(f.Fields)), f.hexBytes()
	out = append(out, '{')
	for i := range f.Fields {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(row.AppendQuoted(out, f.Fields[i].Name), ':')
		out = append(out, spelt(&f.Fields[i], hexBytes)...)
	}
	return string(append(out, '}'))
}

var errNotObject = errors.New("the transform did not return the JSON of an object")

// changedTo is the row that a transform or a user has made of this one. A value that was left alone stays exact, also where
// JavaScript has no such number. One that its field's type holds keeps that type. For any other, the field notes the type that it has lost.
func (f *flat) changedTo(object []byte) (*flat, error) {
	members, ok := avro.Members(object)
	if !ok {
		return nil, errNotObject
	}
	next, hexBytes := &flat{Fields: make(avro.Fields, 0, len(members)), order: f.order}, f.hexBytes()
	for i, m := range members {
		var was *avro.Field
		if i < len(f.Fields) && f.Fields[i].Name == m.Name {
			was = &f.Fields[i]
		} else {
			was = f.Get(m.Name)
		}
		if was.Name != "" && sameJSON(spelt(was, hexBytes), string(m.Value)) {
			next.Fields = append(next.Fields, *was)
			continue
		}
		field := avro.Guess(m.Name, m.Value)
		if was.Name != "" && was.Column.SourceType != row.Unknown {
			field.Column.Name = was.Column.Name
			text, fits := row.Coerce(avro.Unquote(m.Value), was.Column.Type, hexBytes)
			if field.Null || fits && schema.FitsNative(was.Column, text) {
				field.Column, field.Text = was.Column, text
			} else if was.Column.SourceType != row.Guessed && !strings.HasPrefix(m.Name, "_metadata_") {
				next.misfits = append(next.misfits, was.Column)
			}
		}
		next.Fields, next.rewritten = append(next.Fields, field), append(next.rewritten, field.Column.Name)
	}
	return next, nil
}

func sameJSON(a, b string) bool {
	if a == b || a[0] == '"' || b[0] == '"' {
		return a == b || a[0] == b[0] && avro.Unquote([]byte(a)) == avro.Unquote([]byte(b))
	}
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	return errX == nil && errY == nil && x == y
}

func (f *flat) record(table change.Name, cause string) deadletter.Record {
	r := deadletter.Record{Table: table, Cause: cause, Message: []byte(f.json()), Columns: map[string]change.Column{}}
	for _, field := range f.Fields {
		r.Columns[field.Name] = field.Column
	}
	return r
}

// CheckRecord says what is wrong with the edited record of a flat row, if anything is.
func CheckRecord(r deadletter.Record, l deadletter.Letter) error {
	_, err := flatOf(r, l)
	return err
}

// flatOf undoes record.
func flatOf(r deadletter.Record, l deadletter.Letter) (*flat, error) {
	members, ok := avro.Members(r.Message)
	if !ok {
		return nil, deadletter.ErrNoObject
	}
	types := new(flat)
	for _, m := range members {
		if c, ok := r.Columns[m.Name]; ok && (c.Precision < 0 || c.Scale < 0 || c.Precision > 76 || c.Scale > c.Precision || c.Kind == "") {
			return nil, fmt.Errorf("the record's columns give %s no valid type", m.Name)
		} else if ok {
			types.Fields = append(types.Fields, avro.Field{Name: m.Name, Column: c, Null: true})
		}
		if m.Name == warehouse.SourceTypeColumn && ok {
			types.Fields[len(types.Fields)-1].Text = avro.Unquote(m.Value)
		}
	}
	f, err := types.changedTo(r.Message)
	if err != nil {
		return nil, err
	} else if len(f.misfits) > 0 {
		return nil, fmt.Errorf("the message's %s must be of the type %s", f.misfits[0].Name, schema.Describe(f.misfits[0]))
	}
	f.rewritten = nil
	f.Fields = slices.DeleteFunc(f.Fields, func(field avro.Field) bool { return field.Name == errorField || field.Name == retriesField })
	f.add(errorField, change.Text, l.Cause)
	f.add(retriesField, change.Int64, strconv.Itoa(l.Attempts))
	f.order = l.Order
	return f, nil
}
