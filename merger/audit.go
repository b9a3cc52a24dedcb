package merger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"millrace/avro"
	"millrace/change"
)

// An audit compares staging with the files that it was loaded from, as far back as both reach. It divides
// each table's sequences into parts, and compares a sum of the rows of each. TestAuditFindsAndRepairsDamage holds it to that.

const (
	// A part ends with the cut that gives it this many files or bytes, so that a repair loads little.
	partFiles, partBytes = 100, 64 << 20
	// auditCuts is how many cuts are held at once, and auditReaders how many objects are read at once.
	auditCuts, auditReaders = 256, 8
)

// CapturedUUID is a LIKE pattern for the uuids that capture writes. The rows that the merger makes for cascades have others, and are in no file.
const CapturedUUID = "________-____-4___-8___-0000%"

func captured(uuid []byte) bool {
	return len(uuid) >= 28 && string(uuid[13:15]) == "-4" && string(uuid[18:20]) == "-8" && string(uuid[23:28]) == "-0000"
}

// Part is the rows of one table in a range of sequences: one backfill, or logged changes with no event between them.
type Part struct {
	Table   change.Name `json:"table"`
	From    int64       `json:"from"`
	Through int64       `json:"through"`
	// FirstCut and LastCut enclose its files.
	FirstCut int64 `json:"first_cut"`
	LastCut  int64 `json:"last_cut"`
	// Columns are those of its files, with the names and types that staging has for them now. Staged is all of staging's then.
	Columns []Column `json:"columns"`
	Staged  []Column `json:"staged"`
	// Cascades is true if staging may also have rows in the range that foreign keys have caused.
	Cascades bool `json:"cascades,omitempty"`
}

// Hash gives a function that returns the same bytes for rows of some columns that have the same values. Each goroutine takes its own.
type Hash func(columns []change.Column) func(b *avro.Batch, row int) []byte

// Audit is what a table's staging was found to be.
type Audit struct {
	// Rows is how many of the files' rows were compared.
	Rows int64
	// Damaged are the parts that differ, which have Expected rows in the files and Found rows in staging.
	Damaged         []Part
	Expected, Found int64
	// Err is why staging could not be read.
	Err error
}

// auditedPart is a part, and what each side has of it.
type auditedPart struct {
	Part
	epoch            *epoch
	inFiles, staging rowSum
	files            int
	bytes            int64
	// unknown is true if staging need not equal the files, as for a dead letter, or if one cannot be read.
	unknown bool
}

// auditor divides one table into parts, cut by cut.
type auditor struct {
	target *Target
	epochs []*epoch
	// parts are in order, and open is the last of them while logged changes may be added.
	parts []*auditedPart
	open  *auditedPart
	// next is the first sequence that no closed part has.
	next int64
}

// unplaced is an auditor's next sequence after a cut that is lost, until the following cut says where to go on.
const unplaced = -1

// Audit compares the staging of some tables with the bucket, while merging goes on.
// It leaves out the tables whose rows are not staged as the files have them, and those that are not at rest.
func (m *Merger) Audit(ctx context.Context, tables []change.Name, hash Hash) (map[change.Name]*Audit, error) {
	l, auditors := m.Ledger(), map[change.Name]*auditor{}
	for _, name := range tables {
		if t := l.Tables[name]; t != nil && t.Staged != nil && !t.Loose && t.Stopped == nil && t.Backfill == nil && t.Cut <= l.Cut {
			auditors[name] = &auditor{target: t}
		}
	}
	if len(auditors) == 0 {
		return nil, nil
	}
	first, err := m.findEpochs(ctx, l.Cut, auditors)
	for ; err == nil && first <= l.Cut; first += auditCuts {
		err = m.auditCuts(ctx, first, min(first+auditCuts-1, l.Cut), auditors, hash)
	}
	if err != nil {
		return nil, fmt.Errorf("read the files that staging was loaded from: %w", err)
	}
	audits := map[change.Name]*Audit{}
	for name, a := range auditors {
		a.close(l.Sequence)
		err := m.sumStaging(ctx, a, hash)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		// What a merge has done meanwhile may be in the warehouse and not yet in the ledger here, so the ledger is read from there.
		if audits[name] = a.conclude(a.target); err != nil || len(audits[name].Damaged) > 0 {
			now, unread := ReadLedger(ctx, m.Warehouse, m.Shard)
			if unread != nil {
				return nil, unread
			}
			audits[name] = a.conclude(now.Tables[name])
			if err != nil {
				audits[name] = &Audit{Err: err}
			}
			if now.Tables[name].Stopped != nil || !slices.Equal(now.Tables[name].Staged, a.target.Staged) {
				audits[name] = &Audit{Err: errAltered}
			}
		}
	}
	return audits, nil
}

var errAltered = errors.New("it was altered during the comparison")

// auditCuts adds the files of some cuts to the parts.
func (m *Merger) auditCuts(ctx context.Context, first, last int64, auditors map[change.Name]*auditor, hash Hash) error {
	cuts, err := m.readCuts(ctx, first, last)
	if err != nil {
		return err
	}
	sums, err := m.sumFiles(ctx, cuts, auditors, hash)
	if err != nil {
		return err
	}
	if lost := slices.Index(cuts, nil); lost >= 0 { // it has expired meanwhile
		for lost+1 < len(cuts) && slices.Contains(cuts[lost+1:], nil) {
			lost++
		}
		for _, a := range auditors {
			a.parts, a.open, a.next = nil, nil, unplaced
		}
		cuts = cuts[lost+1:]
	}
	for i, cut := range cuts {
		touched := map[*auditor]bool{}
		for name, s := range stepsIn(cut) {
			if a := auditors[name]; a != nil && a.next != unplaced {
				a.take(s, sums[s.file])
				touched[a] = true
			}
		}
		for a := range touched {
			if p := a.open; p != nil && (p.unknown || p.files >= partFiles || p.bytes >= partBytes) {
				a.close(cut.Checkpoint.Clock.Sequence)
			}
		}
		if i > 0 {
			continue
		}
		for _, a := range auditors {
			if a.next == unplaced {
				a.next = max(a.epochs[0].from, cut.Checkpoint.Clock.Sequence+1)
			}
		}
	}
	return nil
}

// take adds a step. The sum is nil for a file that staging need not equal.
func (a *auditor) take(s step, sum *rowSum) {
	if e := s.event; e != nil {
		if e.Sequence < a.next {
			return
		}
		a.close(e.Sequence - 1)
		if e.Kind == change.BackfillBegun {
			a.begin(s.cut)
		}
		a.close(e.Sequence)
		return
	}
	f, p := s.file, a.open
	switch {
	case f.Backfill:
		if p = a.find(f.First); p == nil || p.From != p.Through {
			return
		}
	case f.Last < a.next:
		return
	case p == nil:
		p = a.begin(s.cut)
	}
	p.LastCut, p.files, p.bytes = s.cut, p.files+1, p.bytes+f.Size
	if sum == nil || f.First < p.From {
		p.unknown = true
	} else {
		p.inFiles.addSum(sum)
	}
}

func (a *auditor) begin(cut int64) *auditedPart {
	e := a.epochAt(a.next)
	a.open = &auditedPart{epoch: e, Part: Part{
		Table: a.target.Source, From: a.next, FirstCut: cut, LastCut: cut, Columns: e.columns, Staged: a.target.Staged, Cascades: e.cascades,
	}}
	a.parts = append(a.parts, a.open)
	return a.open
}

// close ends the open part at a sequence. If there is none, it makes one that has no files, where staging should have no rows.
func (a *auditor) close(through int64) {
	if a.next == unplaced || through < a.next {
		return
	}
	if a.open == nil {
		a.begin(0)
	}
	a.open.Through, a.open, a.next = through, nil, through+1
}

// find returns the closed part that has a sequence, or nil.
func (a *auditor) find(sequence int64) *auditedPart {
	i, found := slices.BinarySearchFunc(a.parts, sequence, func(p *auditedPart, sequence int64) int { return cmp.Compare(p.From, sequence) })
	if !found {
		i--
	}
	if i < 0 || sequence > a.parts[i].Through {
		return nil
	}
	return a.parts[i]
}

// conclude leaves out what has expired by now.
func (a *auditor) conclude(now *Target) *Audit {
	audit := new(Audit)
	for _, p := range a.parts {
		if p.unknown || p.From <= now.Expired {
			continue
		}
		audit.Rows += p.inFiles.rows
		if p.inFiles != p.staging {
			audit.Damaged = append(audit.Damaged, p.Part)
			audit.Expected, audit.Found = audit.Expected+p.inFiles.rows, audit.Found+p.staging.rows
		}
	}
	return audit
}
