package sqlplan

import (
	"slices"
	"strings"

	"millrace/merger/warehouse"
)

// Value is the expression for a column, out of the row that has an alias.
func (r *Renderer) Value(alias string, v warehouse.Value, to warehouse.Column) string {
	types := append(slices.Clone(v.Via), to)
	var sources []string
	for _, from := range v.From {
		sources = append(sources, r.Convert(alias+"."+r.Name(from.Name), from, types[0]))
	}
	var value string
	switch {
	case v.Constant != nil:
		value = r.Constant(*v.Constant, types[0])
	case len(sources) == 0:
		return r.null(to)
	case len(sources) == 1:
		value = sources[0]
	default:
		value = "COALESCE(" + strings.Join(sources, ", ") + ")"
	}
	for i := range types[1:] {
		value = r.Convert(value, types[i], types[i+1])
	}
	return value
}

func (r *Renderer) null(c warehouse.Column) string { return "CAST(NULL AS " + r.Type(c) + ")" }

// project gives a row of another table the replica's columns.
func (r *Renderer) project(alias string, values []warehouse.Value) Row {
	return r.row(r.order(alias), func(i int, c warehouse.Column) string {
		if i < len(values) {
			return r.Value(alias, values[i], c)
		}
		return alias + "." + c.Name
	})
}

// Convertible holds for the rows that lose no required value. It is empty if no row can.
func (r *Renderer) Convertible(alias string, values []warehouse.Value) string {
	var conditions []string
	for i, v := range values {
		if v.Required && len(v.From) > 0 {
			conditions = append(conditions, "("+alias+"."+r.Name(v.From[0].Name)+" IS NULL OR "+r.Value(alias, v, r.Replica.Columns[i])+" IS NOT NULL)")
		}
	}
	return strings.Join(conditions, " AND ")
}

// Originals is the new value of OriginalColumn.
func (r *Renderer) Originals(alias string, members []warehouse.Original) string {
	var parts []string
	for _, m := range members {
		kept := "''"
		if m.From != "" {
			kept = r.Member(alias+"."+warehouse.OriginalColumn, m.From)
		}
		parts = append(parts, r.Text(m.Key)+" || "+kept+" || "+r.Text(m.Text+`"`))
	}
	return r.Object(parts)
}

// Reshaped selects what the replica holds after a reshape, by the names of its columns.
func (r *Renderer) Reshaped(reshape *warehouse.Reshape) string {
	rows := r.projected(&reshape.Projection)
	if reshape.Retain == nil {
		return rows
	}
	retained := r.Stored(outer)
	marked := r.Stored(outer)
	marked.Values[r.Replica.Index(warehouse.DeletedColumn)] = "TRUE"
	return rows + " UNION ALL SELECT " + marked.List() + " FROM (" + r.projected(reshape.Retain) + ") " + outer +
		" WHERE NOT EXISTS (SELECT 1 FROM (" + rows + ") n WHERE " + r.Same(r.Stored("n"), retained) + ")"
}

func (r *Renderer) projected(p *warehouse.Projection) string {
	row := r.project("r", p.Values)
	if p.Originals != nil {
		row.Values[r.Replica.Index(warehouse.OriginalColumn)] = r.Originals("r", p.Originals)
	}
	return "SELECT " + r.named(row) + " FROM " + r.Table(p.From.Name) + " r" + where(r.Convertible("r", p.Values))
}

// where joins the conditions that are not empty.
func where(conditions ...string) string {
	conditions = slices.DeleteFunc(conditions, func(c string) bool { return c == "" })
	if len(conditions) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(conditions, " AND ")
}

// Update finishes a reshape that has altered the replica in place: it rewrites the originals and, if asked to, fills the new columns.
// It is empty if there is nothing to do.
func (r *Renderer) Update(p *warehouse.Projection, fill bool) string {
	var sets []string
	for i, v := range p.Values {
		if c := r.Replica.Columns[i]; v.Constant != nil && fill {
			sets = append(sets, r.Name(c.Name)+" = "+r.Value(outer, v, c))
		}
	}
	condition := "TRUE"
	if sets == nil && !slices.ContainsFunc(p.Originals, func(o warehouse.Original) bool { return o.From == "" }) {
		condition = outer + "." + warehouse.OriginalColumn + " IS NOT NULL"
	}
	if p.Originals != nil {
		sets = append(sets, warehouse.OriginalColumn+" = "+r.Originals(outer, p.Originals))
	}
	if sets == nil {
		return ""
	}
	return "UPDATE " + r.Table(r.Replica.Name) + " " + outer + " SET " + strings.Join(sets, ", ") + " WHERE " + condition
}
