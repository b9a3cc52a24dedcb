package reader_test

import (
	"context"
	"slices"
	"time"

	"millrace/avro"
	"millrace/change"
	"millrace/reader"
)

// These are what a client does to the fake source. Each changes the tables at once, and adds to the log.

func intColumn(name string) change.Column {
	return change.Column{Name: name, Type: change.Type{Kind: change.Int64}}
}

// encodeRow gives the first two columns their values. Any others are NULL.
func encodeRow(schema *change.Table, id, value int) *avro.Row {
	row := new(avro.Row)
	row.Long(int64(id))
	row.Long(int64(value))
	for range schema.Columns[2:] {
		row.Null()
	}
	return row
}

// seed makes a table that is older than the log. Its ids are 1 to count, and each value is ten times the id.
func (s *fakeSource) seed(table string, count int) {
	t := &fakeTable{
		schema: &change.Table{Name: nameOf(table), Columns: []change.Column{intColumn("id"), intColumn("value")}, Key: []int{0}},
		rows:   contents{},
	}
	for id := 1; id <= count; id++ {
		t.rows[id] = 10 * id
	}
	s.tables[table] = t
}

func (s *fakeSource) seedKeyless(table string, count int) {
	s.seed(table, count)
	s.tables[table].schema.Key = nil
}

// rowChange is one change in a transaction.
type rowChange struct {
	table     string
	op        change.Op
	id, value int
	// partial is true if the log has only the row's key.
	partial bool
}

func put(table string, id, value int) rowChange {
	return rowChange{table: table, op: change.UpdateInsert, id: id, value: value}
}

func remove(table string, id int) rowChange {
	return rowChange{table: table, op: change.Delete, id: id}
}

func partial(c rowChange) rowChange {
	c.partial = true
	return c
}

func (r rowChange) deliver(c *reader.Capture) error {
	t := c.Table(nameOf(r.table))
	if t == nil || t.Schema() == nil {
		return nil
	}
	rows := c.Rows(t, change.NoPartition, false)
	if r.partial {
		rows.Stale(encodeRow(t.Schema(), r.id, 0))
		return nil
	}
	return rows.Write(r.op, change.Stamp{Second: time.Now().Unix()}, encodeRow(t.Schema(), r.id, r.value))
}

// execute changes the tables and logs that, as one step.
func (s *fakeSource) execute(apply func(), logged entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	s.log = append(s.log, logged)
	s.wake()
}

func (s *fakeSource) transact(changes ...rowChange) {
	apply := func() {
		for _, r := range changes {
			if r.op.Deletes() {
				delete(s.tables[r.table].rows, r.id)
			} else {
				s.tables[r.table].rows[r.id] = r.value
			}
		}
	}
	s.execute(apply, func(ctx context.Context, c *reader.Capture) error {
		for _, r := range changes {
			if err := r.deliver(c); err != nil {
				return err
			}
		}
		return s.pass(ctx, commit)
	})
}

// transactUnlogged changes a row, and logs only that the table has changed.
func (s *fakeSource) transactUnlogged(r rowChange) {
	s.execute(func() { s.tables[r.table].rows[r.id] = r.value }, func(_ context.Context, c *reader.Capture) error {
		c.Resync(nameOf(r.table), "a statement")
		return nil
	})
}

func (s *fakeSource) addColumn(table string) {
	before := s.table(table).schema
	after := *before
	after.Columns = append(slices.Clone(before.Columns), intColumn("extra"))
	origins := append(change.Unmoved(len(before.Columns)), change.Origin{Column: change.Added})
	s.execute(func() { s.tables[table].schema = &after }, func(_ context.Context, c *reader.Capture) error {
		if c.Known(after.Name) == nil {
			c.Changed(after.Name, "ALTER")
			return nil
		}
		if err := c.Define(after.Name); err != nil {
			return err
		}
		return c.Alter([]reader.Move{{From: after.Name, Schema: &after, Origins: origins}}, nil, "ALTER")
	})
}

func (s *fakeSource) truncate(table string) {
	s.execute(func() { clear(s.tables[table].rows) }, func(_ context.Context, c *reader.Capture) error {
		return c.Truncated(nameOf(table), "TRUNCATE", time.Time{})
	})
}

func (s *fakeSource) drop(table string) {
	s.execute(func() { delete(s.tables, table) }, func(_ context.Context, c *reader.Capture) error {
		return c.Dropped(nameOf(table), "DROP")
	})
}
