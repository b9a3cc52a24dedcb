package bigquery

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	bq "cloud.google.com/go/bigquery"
	"google.golang.org/api/iterator"

	"millrace/avro"
	"millrace/change"
	"millrace/merger"
)

// Read implements merger.Warehouse.
func (w *Warehouse) Read(ctx context.Context, s merger.Selection, visit func(*avro.Batch) error) error {
	sql, parameters := selectStatement(&s)
	o, err := w.run(ctx, w.queryTask("read_"+rand.Text(), sql, parameters...))
	if err != nil {
		return err
	}
	rows, err := o.job.Read(ctx)
	columns := s.Columns()
	var batch avro.Batch
	for err == nil {
		batch.Reset(len(s.Target.Columns))
		for vectors := s.Vectors(&batch); err == nil && !batch.Full(); {
			var row []bq.Value
			if err = rows.Next(&row); err != nil {
				break
			}
			for i, value := range row {
				if err := add(vectors[i], value, columns[i].Type()); err != nil {
					return fmt.Errorf("a value of %s %w", columns[i].Name, err)
				}
			}
			batch.Rows++
		}
		if batch.Rows > 0 && (err == nil || errors.Is(err, iterator.Done)) {
			if err := visit(&batch); err != nil {
				return err
			}
		}
	}
	if errors.Is(err, iterator.Done) {
		return nil
	}
	return w.explain(err)
}

func selectStatement(s *merger.Selection) (sql string, parameters []bq.QueryParameter) {
	table, conditions := s.Target.Replica, []string{"TRUE"}
	if s.Staged != 0 {
		table, conditions = s.Target.Staging, []string{fmt.Sprintf("%s >= %d", merger.SequenceColumn, s.Staged)}
	} else if s.Target.KeepsDeletes() {
		conditions = []string{"NOT " + merger.DeletedColumn}
	}
	if s.Through != 0 {
		conditions = append(conditions, fmt.Sprintf("%s <= %d", merger.SequenceColumn, s.Through))
	}
	if s.Deletes {
		conditions = append(conditions, merger.ChangeTypeColumn+" = "+quoteText(change.Delete.String()))
	}
	if s.Any != nil {
		alternatives := []string{"FALSE"}
		for _, filter := range s.Any {
			all := []string{"TRUE"}
			for _, among := range filter {
				name := "values_" + strconv.Itoa(len(parameters))
				all, parameters = append(all, passes(s.Target.Columns[among.Column], among.Match, name)), append(parameters, bq.QueryParameter{Name: name, Value: among.Values})
			}
			alternatives = append(alternatives, strings.Join(all, " AND "))
		}
		conditions = append(conditions, "("+strings.Join(alternatives, " OR ")+")")
	}
	return "SELECT " + join(s.Columns(), selected) +
		" FROM " + quoteTable(table) + " t WHERE " + strings.Join(conditions, " AND "), parameters
}

// selected reads an interval as text: the client misreads its fraction.
func selected(_ int, c merger.Column) string {
	if c.Type().Kind == change.Duration {
		return "CAST(t." + quoteName(c.Name) + " AS STRING)"
	}
	return "t." + quoteName(c.Name)
}

func passes(c merger.Column, match change.Match, parameter string) string {
	name, in := "t."+quoteName(c.Name), " IN UNNEST(ARRAY(SELECT "+fromText("v", c.Type())+" FROM UNNEST(@"+parameter+") v))"
	switch match {
	case change.Padded:
		return "RTRIM(" + name + ", ' ')" + in
	case change.Caseless:
		return "(LOWER(" + name + ")" + in + " OR REGEXP_CONTAINS(" + name + ", " + quoteText(merger.Unplain) + "))"
	}
	return name + in
}

// fromText converts what avro.Vector.Text prints.
func fromText(text string, t change.Type) string {
	switch loaded := loadType(t); loaded {
	case bq.BytesFieldType:
		return "FROM_BASE64(" + text + ")"
	case bq.StringFieldType:
		return typed(text, t)
	default:
		return typed("CAST("+text+" AS "+sqlType(loaded)+")", t)
	}
}

func add(to *avro.Vector, value bq.Value, t change.Type) error {
	if text, ok := value.(string); ok && t.Kind == change.Duration {
		clock, _ := strings.CutPrefix(text, "0-0 0 ")
		d, err := time.ParseDuration(strings.Replace(strings.Replace(clock, ":", "h", 1), ":", "m", 1) + "s")
		if value = d.Microseconds(); err != nil {
			return errors.New("must be an interval of hours and less")
		}
	}
	switch v := value.(type) {
	case nil:
		to.AddNull()
		return nil
	case []byte:
		return to.AddText(base64.StdEncoding.EncodeToString(v), t)
	case *big.Rat:
		return to.AddText(v.FloatString(t.Scale), t)
	case time.Time:
		return to.AddText(v.UTC().Format(time.RFC3339Nano), t)

	}
	return to.AddText(fmt.Sprint(value), t)
}
