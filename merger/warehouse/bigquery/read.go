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

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// Scan implements warehouse.Warehouse.
func (w *Warehouse) Scan(ctx context.Context, s warehouse.Query, visit func(*row.Batch) error) error {
	sql, parameters := selectStatement(&s)
	o, err := w.run(ctx, w.queryTask("read_"+rand.Text(), sql, parameters...))
	if reason(err) == tooLarge {
		result := change.Name{Schema: w.Dataset, Table: reservedPrefix + "read_" + rand.Text()}
		defer func() { _ = w.remove(context.WithoutCancel(ctx), result) }() // or it expires
		if o, err = w.run(ctx, w.queryInto(w.table(result), "read_"+rand.Text(), sql, parameters)); err == nil {
			err = w.expire(ctx, result)
		}
	}
	if err != nil {
		return err
	}
	rows, err := o.job.Read(ctx)
	columns := s.Selected()
	var batch row.Batch
	for err == nil {
		batch.Reset(len(s.Columns))
		for vectors := s.Vectors(&batch); err == nil && !batch.Full(); {
			var values []bq.Value
			if err = rows.Next(&values); err != nil {
				break
			}
			for i, value := range values {
				if err := add(vectors[i], value, columns[i].Type); err != nil {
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

func selectStatement(q *warehouse.Query) (sql string, parameters []bq.QueryParameter) {
	sql = sqlplan.Select(dialect{}, q, selected, func(c warehouse.Column, among warehouse.Among) string {
		name := "values_" + strconv.Itoa(len(parameters))
		parameters = append(parameters, bq.QueryParameter{Name: name, Value: among.Values})
		return passes(c, among.Match, name)
	})
	return sql, parameters
}

// selected reads an interval as text: the client misreads its fraction.
func selected(c warehouse.Column) string {
	if c.Kind == change.Duration {
		return "CAST(t." + quoteName(c.Name) + " AS STRING)"
	}
	return "t." + quoteName(c.Name)
}

func passes(c warehouse.Column, match change.Match, parameter string) string {
	name, in := "t."+quoteName(c.Name), " IN UNNEST(ARRAY(SELECT "+fromText("v", c.Type)+" FROM UNNEST(@"+parameter+") v))"
	switch match {
	case change.Padded:
		return "RTRIM(" + name + ", ' ')" + in
	case change.Caseless:
		return "(LOWER(" + name + ")" + in + " OR REGEXP_CONTAINS(" + name + ", " + quoteText(warehouse.Incomparable) + "))"
	}
	return name + in
}

// fromText converts what row.Vector.Text prints.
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

func add(to *row.Vector, value bq.Value, t change.Type) error {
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
