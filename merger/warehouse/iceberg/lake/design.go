package lake

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/iceberg/parquetfile"
)

// Design says how a table's rows are laid out in files. It names columns as the source does.
type Design struct {
	Partition []PartitionTerm
	Sort      []SortTerm
}

// PartitionTerm is a column, and what Iceberg is to make of it.
type PartitionTerm struct {
	Column    string
	Transform iceberg.Transform
}

// SortTerm is a column to sort by.
type SortTerm struct {
	Column     string
	Descending bool
}

var (
	listItem      = regexp.MustCompile(`(?:[^,(]|\([^)]*\)?)+`)
	partitionForm = regexp.MustCompile(`(?i)^(?:(year|month|day|hour)s?\s*\(|(bucket|truncate)\s*\(\s*([1-9]\d{0,8})\s*,)\s*(.+?)\s*\)$`)
	sortForm      = regexp.MustCompile(`(?i)^(.*?)(?:\s+(asc|desc))?$`)
)

// ParsePartition reads a list such as day(placed_at), bucket(16, id), region.
func ParsePartition(text string) (terms []PartitionTerm, _ error) {
	for _, item := range listItem.FindAllString(text, -1) {
		item = strings.TrimSpace(item)
		term, transform := PartitionTerm{Column: item}, "identity"
		if parts := partitionForm.FindStringSubmatch(item); parts != nil && parts[1] != "" {
			term.Column, transform = parts[4], parts[1]
		} else if parts != nil {
			term.Column, transform = parts[4], parts[2]+"["+parts[3]+"]"
		} else if strings.ContainsAny(item, "()") {
			return nil, fmt.Errorf("takes columns, or year, month, day, hour, bucket or truncate of them, as in day(placed_at) or bucket(16, id); not %q", item)
		}
		var err error
		if term.Transform, err = iceberg.ParseTransform(strings.ToLower(transform)); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(terms, func(o PartitionTerm) bool {
			return strings.EqualFold(o.Column, term.Column) && o.Transform.Equals(term.Transform)
		}) {
			return nil, fmt.Errorf("has %q twice", item)
		} else if item != "" {
			terms = append(terms, term)
		}
	}
	return terms, nil
}

// ParseSort reads a list such as region, placed_at desc.
func ParseSort(text string) (terms []SortTerm) {
	for item := range strings.SplitSeq(text, ",") {
		if parts := sortForm.FindStringSubmatch(strings.TrimSpace(item)); parts != nil && parts[1] != "" {
			terms = append(terms, SortTerm{parts[1], strings.EqualFold(parts[2], "desc")})
		}
	}
	return terms
}

// layout is a design in Iceberg's terms.
type layout struct {
	spec  iceberg.PartitionSpec
	order table.SortOrder
}

// SetDesign lays out the rows that are written from now on. It returns the design's columns that the table lacks, which it does without.
func (d *Draft) SetDesign(design Design, columns []warehouse.Column) (missing []string, _ error) {
	find := func(name string) (iceberg.NestedField, bool) {
		at := slices.IndexFunc(columns, func(c warehouse.Column) bool { return strings.EqualFold(cmp.Or(c.SourceName, c.Name), name) })
		if at < 0 {
			missing = append(missing, name)
			return iceberg.NestedField{}, false
		}
		return d.schema.FindFieldByName(columns[at].Name)
	}
	var parts []iceberg.PartitionField
	for _, term := range design.Partition {
		source, ok := find(term.Column)
		if !ok {
			continue
		}
		t, _ := parquetfile.TypeFor(source.Type) // Millrace has made it
		if !term.Transform.CanTransform(source.Type) || row.Floating(t) || t.Kind == change.Bytes {
			return nil, &change.Problem{Cause: fmt.Sprintf("%s has the type %s, which cannot be partitioned by %s", source.Name, source.Type, term.Transform), Fix: "change iceberg_partition"}
		}
		parts = append(parts, d.partitionField(source, term.Transform, parts))
	}
	var keys []table.SortField
	for _, term := range design.Sort {
		if source, ok := find(term.Column); ok && term.Descending {
			keys = append(keys, table.SortField{SourceIDs: []int{source.ID}, Transform: iceberg.IdentityTransform{}, Direction: table.SortDESC, NullOrder: table.NullsLast})
		} else if ok {
			keys = append(keys, table.SortField{SourceIDs: []int{source.ID}, Transform: iceberg.IdentityTransform{}, Direction: table.SortASC, NullOrder: table.NullsFirst})
		}
	}
	return missing, d.setLayout(parts, keys)
}

// earlier are the specs and the sort orders that the table has had.
func (d *Draft) earlier() ([]iceberg.PartitionSpec, []table.SortOrder) {
	if d.base == nil {
		return []iceberg.PartitionSpec{*iceberg.UnpartitionedSpec}, nil
	}
	return d.base.metadata.PartitionSpecs(), d.base.metadata.SortOrders()
}

// partitionField is the one that the table has had for that, or else a new one.
func (d *Draft) partitionField(source iceberg.NestedField, transform iceberg.Transform, others []iceberg.PartitionField) iceberg.PartitionField {
	specs, _ := d.earlier()
	for _, spec := range specs {
		for _, f := range spec.Fields() {
			if f.SourceID() == source.ID && f.Transform.Equals(transform) {
				return f
			}
			others = append(slices.Clip(others), f)
		}
	}
	f := iceberg.PartitionField{SourceIDs: []int{source.ID}, Transform: transform, FieldID: iceberg.PartitionDataIDStart}
	for _, other := range others {
		f.FieldID = max(f.FieldID, other.FieldID+1)
	}
	// Manifests are Avro, which takes only some names.
	f.Name = avro.Identifier(source.Name + "_" + strings.NewReplacer("[", "_", "]", "").Replace(transform.String()))
	for d.ID(f.Name) != 0 || slices.ContainsFunc(others, func(o iceberg.PartitionField) bool { return o.Name == f.Name }) {
		f.Name += "_"
	}
	return f
}

// setLayout gives the spec and the order the ids that a catalog will.
func (d *Draft) setLayout(parts []iceberg.PartitionField, keys []table.SortField) (err error) {
	specs, orders := d.earlier()
	spec := iceberg.NewPartitionSpecID(0, parts...)
	if at := slices.IndexFunc(specs, func(s iceberg.PartitionSpec) bool { return s.CompatibleWith(&spec) }); at >= 0 {
		spec = specs[at]
	} else {
		last := slices.MaxFunc(specs, func(a, b iceberg.PartitionSpec) int { return a.ID() - b.ID() })
		spec = iceberg.NewPartitionSpecID(last.ID()+1, parts...)
	}
	d.layout = layout{spec, table.UnsortedSortOrder}
	id := 1
	for _, order := range orders {
		if same, err := table.NewSortOrder(order.OrderID(), keys); err == nil && same.Equals(order) {
			id = order.OrderID()
			break
		}
		id = max(id, order.OrderID()+1)
	}
	if keys != nil {
		d.layout.order, err = table.NewSortOrder(id, keys)
	}
	return err
}

// Partitions reports whether a column is or was part of the table's partitioning.
func (d *Draft) Partitions(id int) bool {
	specs, _ := d.earlier()
	return slices.ContainsFunc(specs, func(s iceberg.PartitionSpec) bool { return len(s.FieldsBySourceID(id)) > 0 })
}

// KeepsPartitions reports whether some field ids include all that the table's files are partitioned by.
func (d *Draft) KeepsPartitions(ids []int) bool {
	return !slices.ContainsFunc(d.schema.Fields(), func(f iceberg.NestedField) bool { return d.Partitions(f.ID) && !slices.Contains(ids, f.ID) })
}

// literal is a value as a transform takes it.
func literal(v *row.Vector, at int, t change.Type) iceberg.Optional[iceberg.Literal] {
	if v.Null[at] {
		return iceberg.Optional[iceberg.Literal]{}
	}
	var value iceberg.Literal
	switch stored := parquetfile.TypeOf(t).(type) {
	case iceberg.BooleanType:
		value = iceberg.BoolLiteral(v.Ints[at] != 0)
	case iceberg.Int32Type:
		value = iceberg.Int32Literal(v.Ints[at])
	case iceberg.Int64Type:
		value = iceberg.Int64Literal(v.Ints[at])
	case iceberg.DateType:
		value = iceberg.DateLiteral(v.Ints[at] / (24 * time.Hour).Microseconds())
	case iceberg.TimestampType, iceberg.TimestampTzType:
		value = iceberg.TimestampLiteral(v.Ints[at])
	case iceberg.DecimalType:
		value = iceberg.DecimalLiteral{Val: decimal128.New(parquetfile.Unscaled(v, at, t)), Scale: stored.Scale()}
	default:
		value = iceberg.StringLiteral(v.Text(at, t))
	}
	return iceberg.Optional[iceberg.Literal]{Val: value, Valid: true}
}
