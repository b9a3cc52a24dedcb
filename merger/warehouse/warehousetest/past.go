package warehousetest

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"millrace/merger/warehouse"
)

// moment is a table's rows at the end of a second. Each sequence has a second of its own.
type moment struct {
	at   time.Time
	rows []record
}

func timeOf(sequence int64) time.Time { return time.Unix(1e9+sequence, 0).UTC() }

// remember notes the table's rows, if the stream can know them.
func (h *teller) remember(t *table) {
	if !t.first && !t.unknown {
		t.past = append(t.past, moment{timeOf(h.clock.Sequence), slices.Clone(t.live)})
	}
}

// checkPast compares the versions that held at each moment with the model's rows then.
func (s *stream) checkPast(model *table, columns []string, versions []staged) {
	for _, v := range versions {
		for name := range model.dropped { // a combined table keeps it under its own name while another member has it
			v.values[name] = cmp.Or(v.values[name+"__old"], v.values[name])
		}
	}
	for i, m := range model.past {
		columns := slices.Clone(columns)
		for name, moments := range model.dropped {
			if i < moments {
				columns = append(columns, name)
			}
		}
		var got, want []string
		for _, r := range m.rows {
			want = append(want, r.format(columns, false))
		}
		at := m.at.Format(time.RFC3339)
		for _, v := range versions {
			if to := v.values[warehouse.ValidToColumn]; v.values[warehouse.ValidFromColumn] <= at && (to == "" || at < to) {
				got = append(got, v.values.format(columns, v.deleted))
			}
		}
		s.compare(fmt.Sprintf("%s at sequence %d", model.schema.Name, m.at.Unix()-1e9), columns, got, want)
	}
}
