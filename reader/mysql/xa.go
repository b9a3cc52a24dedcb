package mysql

import (
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/change"
)

// maxPrepared is how much of all prepared transactions a position holds.
const maxPrepared = 1 << 20

// prepared is an XA transaction that awaits its end. No DDL can reach its tables meanwhile.
type prepared struct {
	Rows []preparedRows `json:"rows,omitempty"`
	// Lost are the tables whose changes are not kept. If it commits, they are resynced.
	Lost []change.Name `json:"lost,omitempty"`
}

type preparedRows struct {
	Map  []byte                `json:"map"`
	Kind replication.EventType `json:"kind"`
	Body []byte                `json:"body"`
}

// prepare ends the first phase of an XA transaction.
func (f *follower) prepare(body []byte, offset uint64) error {
	if len(body) == 0 {
		return errBadEvent
	}
	t, room := &f.trx, maxPrepared
	for _, other := range f.position.Prepared {
		for _, r := range other.Rows {
			room -= len(r.Map) + len(r.Body)
		}
	}
	p, start := prepared{Lost: slices.Clone(t.tables)}, 0
	for _, h := range t.held {
		if room -= len(h.table.whole) + h.end - start; room >= 0 {
			p.Rows = append(p.Rows, preparedRows{h.table.whole, h.kind, slices.Clone(t.bodies[start:h.end])})
		} else if !slices.Contains(p.Lost, h.table.name) {
			p.Lost = append(p.Lost, h.table.name)
		}
		start = h.end
	}
	if t.held = t.held[:0]; f.position.Prepared == nil {
		f.position.Prepared = map[string]prepared{}
	}
	f.position.Prepared[t.xid] = p
	if onePhase := body[0] != 0; onePhase {
		return f.endXA(t.xid, true, offset)
	}
	return f.commit()
}

func (f *follower) endXA(xid string, committed bool, offset uint64) error {
	p, known := f.position.Prepared[xid]
	if !known { // it was prepared before the stream began
		p.Lost = f.capture.Names()
	}
	if !committed {
		p = prepared{}
	}
	for _, name := range p.Lost {
		f.lose(name, "an XA transaction committed whose rows were not kept")
	}
	for _, r := range p.Rows {
		m, err := f.server.parseTableMap(f.format, r.Map)
		if err == nil && !slices.Contains(p.Lost, m.name) {
			m.referred = m.referred || f.server.mariaDB // the statement's other maps were not kept
			err = f.decode(m, r.Kind, r.Body, offset)
		}
		if err != nil {
			return err
		}
	}
	delete(f.position.Prepared, xid)
	return f.commit()
}
