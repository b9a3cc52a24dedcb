package verify

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/audit"
)

// Staging is how a table's staging compares with the files that the bucket still has.
type Staging struct {
	// Rows is how many of the files' rows were compared.
	Rows int64 `json:"rows"`
	// Damaged is how many of those are in the parts that differ, and Repaired how many were loaded again.
	Damaged  int64 `json:"damaged_rows"`
	Repaired int64 `json:"repaired_rows"`

	differs bool
}

// Differs reports whether damage is left. It is false for nil.
func (s *Staging) Differs() bool { return s != nil && s.differs }

// checkStaging adds to the results what staging is found to be, after its repair if that is wanted.
func (o *Options) checkStaging(ctx context.Context, results map[change.Name]*Result) error {
	names := slices.DeleteFunc(slices.Collect(maps.Keys(results)), func(name change.Name) bool { return results[name].Verdict == Unchecked })
	found, err := o.Stream.Audit(ctx, names, o.hashValues)
	if err != nil {
		return err
	}
	var repaired []change.Name
	for name, audit := range found {
		if !o.Repair || len(audit.Damaged) == 0 {
			results[name].addAudit(audit)
			continue
		}
		repaired = append(repaired, name)
		for _, part := range audit.Damaged {
			if err := o.Stream.Restage(ctx, part); err != nil {
				return err
			}
		}
	}
	after, err := o.Stream.Audit(ctx, repaired, o.hashValues)
	if err != nil {
		return err
	}
	for _, name := range repaired {
		r := results[name]
		if after[name] == nil { // it is no longer at rest, so the repair is not proved
			r.addAudit(found[name])
		} else if r.addAudit(after[name]); r.Staging != nil && !r.Staging.differs {
			r.Staging.Repaired = found[name].Expected
			r.addNote("its staging differed from the files, and was loaded from them again")
			if r.Verdict == Equal {
				r.Verdict = Repaired
			}
		}
	}
	return nil
}

func (r *Result) addAudit(a *audit.Result) {
	if a.Err != nil {
		r.addNote("its staging cannot be compared with the files: " + a.Err.Error())
		if r.Verdict != Differs {
			r.Verdict = Unchecked
		}
		return
	}
	r.Staging = &Staging{Rows: a.Rows, Damaged: a.Expected, differs: len(a.Damaged) > 0}
	if r.Staging.differs {
		r.Verdict = Differs
		r.addNote(fmt.Sprintf("its staging differs from the files within the sequences %d to %d, where they have %d rows and it has %d",
			a.Damaged[0].From, a.Damaged[len(a.Damaged)-1].Through, a.Expected, a.Found))
	}
}

func (r *Result) addNote(note string) {
	if r.Note != "" {
		r.Note += "; "
	}
	r.Note += note
}

// hashValues implements audit.Hash.
func (o *Options) hashValues(columns []change.Column) func(*row.Batch, int) []byte {
	h := newHasher(&change.Table{Columns: columns}, o.JSON)
	var encoded avro.Row
	return func(b *row.Batch, i int) []byte {
		encoded.Load(b, i, columns)
		whole, _ := h.hash(&encoded)
		return whole
	}
}
