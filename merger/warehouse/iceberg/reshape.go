package iceberg

import (
	"context"
	"slices"

	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/iceberg/lake"
	"millrace/merger/warehouse/iceberg/parquetfile"
)

// reset empties a table and gives it some columns. Those that it has already keep their field ids.
func reset(d *lake.Draft, columns []warehouse.Column) {
	ids := make([]int, len(columns))
	for i, c := range columns {
		if d.Has(c) {
			ids[i] = d.ID(c.Name)
		}
	}
	d.Clear()
	d.SetColumns(columns, ids)
}

// alter gives a table the columns of a projection of itself. It reports whether its files can stay. If not, it empties the table.
func alter(d *lake.Draft, p *projection) (inPlace bool) {
	ids, inPlace := make([]int, len(p.to)), true
	for i, v := range p.values {
		if len(v.From) == 0 && v.Constant == nil {
			continue
		}
		if len(v.From) == 1 && v.Constant == nil && v.Via == nil && d.Has(v.From[0]) && parquetfile.Promotes(v.From[0].Type, p.to[i].Type) {
			// A partition's values are stored in the type of its column.
			if id := d.ID(v.From[0].Name); !slices.Contains(ids, id) && (v.From[0].Type == p.to[i].Type || !d.Partitions(id)) {
				ids[i] = id
			}
		}
		inPlace = inPlace && ids[i] != 0
	}
	if inPlace = inPlace && d.KeepsPartitions(ids); !inPlace {
		d.Clear()
	}
	d.SetColumns(p.to, ids)
	return inPlace
}

func (e *editor) projectionOf(ctx context.Context, from *warehouse.Projection) (*projection, error) {
	d, err := e.existing(ctx, from.From.Name)
	p := project(d, e.change.Replica.All(), from.Values...)
	p.originals = from.Originals
	return p, err
}

// reshape changes only the metadata if columns are added with no default, dropped, renamed or widened.
func (e *editor) reshape(ctx context.Context, r *warehouse.Reshape) error {
	p, err := e.projectionOf(ctx, &r.Projection)
	if err != nil {
		return err
	}
	inPlace := false
	if r.From.Name == e.replica.Name {
		inPlace = alter(e.replica, p)
		if inPlace && r.Erases {
			inPlace = false
			e.replica.Clear()
		}
	} else {
		reset(e.replica, p.to)
	}
	if err := e.setDesign(); err != nil {
		return err
	}
	if !inPlace {
		err = e.writeReplica(ctx, func(to *pipe) error { return p.copyAll(ctx, to) })
	} else if p.originals != nil {
		err = e.rewriteOriginals(ctx, p.originals)
	}
	if err != nil || r.Retain == nil {
		return err
	}
	return e.retain(ctx, r.Retain)
}

// rewriteOriginals writes anew the rows whose originals change.
func (e *editor) rewriteOriginals(ctx context.Context, rules []warehouse.Original) error {
	stored := project(e.replica, e.change.Replica.All())
	rewritten := *stored
	rewritten.originals = rules
	original := place(stored.to, warehouse.OriginalColumn)
	everyRow := slices.ContainsFunc(rules, func(o warehouse.Original) bool { return o.From == "" })
	return e.replace(ctx, []int{original}, func(columns []row.Vector, at int) bool { return everyRow || !columns[original].Null[at] }, &rewritten)
}

// retain adds the rows of another table whose keys the replica lacks, as deleted ones.
func (e *editor) retain(ctx context.Context, from *warehouse.Projection) error {
	p, err := e.projectionOf(ctx, from)
	if err != nil {
		return err
	}
	p.markDeleted()
	return e.join(ctx, p, p.from.Files(), rule{decide: func(j *join, g *group) {
		for i := 0; i < len(g.changes) && len(g.stored) == 0; i++ {
			j.take(g.changes[i].ref)
		}
	}})
}

func (p *projection) markDeleted() {
	p.values[place(p.to, warehouse.DeletedColumn)] = warehouse.Value{Constant: new("true")}
}
