package stream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"millrace/change"
	"millrace/change/row"
	"millrace/internal/config"
	"millrace/internal/verify"
	"millrace/merger/audit"
	"millrace/merger/state"
	"millrace/writer"
)

const proofFile = "verified.json"

// Verification says what to compare, and how.
type Verification struct {
	// Source is empty for the stream's own.
	Source config.Source `json:"source"`
	// Include and Exclude pick among the stream's tables.
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	Repair  bool     `json:"repair,omitempty"`
	// RowsPerSecond is 0 for the stream's own limit.
	RowsPerSecond int64 `json:"rows_per_second,omitempty"`
}

// Proof is what is remembered of a table's comparisons.
type Proof struct {
	change.Name
	// Equal is when it was last proved so.
	Equal time.Time `json:"equal,omitzero"`
	// Drift is set if the latest comparison found a difference. It began at Sequence.
	Drift    string `json:"drift,omitempty"`
	Sequence int64  `json:"sequence"`
	// Staging is true if the difference is in staging, which no backfill replaces.
	Staging bool `json:"staging,omitempty"`
}

// Read implements verify.Stream.
func (s *Stream) Read(ctx context.Context, selection state.Selection, visit func(*row.Batch) error) error {
	return selection.Scan(ctx, s.warehouse, visit)
}

// Audit implements verify.Stream.
func (s *Stream) Audit(ctx context.Context, tables []change.Name, hash audit.Hash) (map[change.Name]*audit.Result, error) {
	return s.merger.Auditor(hash).Audit(ctx, tables)
}

// Restage implements verify.Stream.
func (s *Stream) Restage(ctx context.Context, p state.Span) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		cancel(s.awaitMerger(ctx, time.Second, func() bool { return false }))
	}()
	if err := s.merger.Restage(ctx, p); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

func (s *Stream) compare(ctx context.Context, v Verification, progress func(verify.Progress)) ([]*verify.Result, error) {
	if s.merger == nil {
		return nil, &change.Problem{Cause: "this daemon only captures", Fix: "run verify with the data directory of the merger"}
	} else if s.mergesElsewhere() {
		return nil, errStandby
	} else if _, err := s.dir.proofs(); err != nil { // better found before the source is read
		return nil, err
	}
	cfg := *s.Config
	if len(v.Source.Addresses) > 0 {
		cfg.Source = v.Source
	} else if len(cfg.Source.Addresses) == 0 {
		return nil, &change.Problem{Cause: "no source is given to compare with", Fix: "pass --source " + config.SourceForms}
	}
	var picked config.Selection
	for patterns, texts := range map[*config.Patterns][]string{&picked.Include: v.Include, &picked.Exclude: v.Exclude} {
		for _, text := range texts {
			if err := patterns.Add(text); err != nil {
				return nil, err
			}
		}
	}
	if err := s.verifying.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.verifying.Release(1)
	defer s.merger.HoldStaging()() // its changes tell lag from drift

	cut, err := writer.LatestCut(ctx, s.bucket, cfg.Prefix, s.Ledger().Cut)
	if err != nil {
		return nil, err
	} else if cut == nil {
		return nil, &change.Problem{Cause: "capture has not begun, so verify cannot tell lag from drift", Fix: "start millrace run with a source first"}
	}
	source, err := connect(ctx, &cfg, claim{}, cut, s.Now)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	// Another server could be ahead of the stream or behind it, and that would look like drift.
	if at := cut.Checkpoint.Position.Source; source.Position().Source != at {
		return nil, &change.Problem{
			Cause: fmt.Sprintf("%s is the server %s, and the stream reads %s", source.Address(), source.Position().Source, at),
			Fix:   "give the --source that capture has",
		}
	}
	cfg.Backfill.RowsPerSecond = cmp.Or(v.RowsPerSecond, cfg.VerifyRate, cfg.Backfill.RowsPerSecond)
	cfg.Backfill.Workers = min(cfg.Backfill.Workers, max(1, source.MaxWorkers()/2)) // capture has connections too
	results, err := verify.Run(ctx, verify.Options{
		Source: source, Stream: s, Privacy: cfg.Privacy(), Filters: cfg.Filters.Of, Load: cfg.Backfill, JSON: s.warehouse.Capabilities().JSON, Repair: v.Repair,
		Dir: s.dir.Path("verify.tmp"), Progress: progress, Now: s.Now,
		Selected: func(name change.Name) bool {
			// A merger on its own does not know what capture includes.
			picks := (len(picked.Include) == 0 || picked.Include.Match(name)) && !picked.Exclude.Match(name)
			return picks && selected(&cfg)(name) && (cfg.Capture || s.Ledger().Tables[name] != nil)
		},
	})
	if err != nil {
		return nil, Explain(&cfg, err)
	}
	return results, s.dir.prove(results)
}

func (d DataDir) proofs() (map[change.Name]Proof, error) {
	var list []Proof
	data, err := os.ReadFile(d.Path(proofFile))
	if err == nil {
		err = json.Unmarshal(data, &list)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, &change.Problem{Cause: "cannot read " + d.Path(proofFile), Err: err, Fix: "remove it, and run millrace verify again"}
	}
	proofs := map[change.Name]Proof{}
	for _, p := range list {
		proofs[p.Name] = p
	}
	return proofs, nil
}

func (d DataDir) prove(results []*verify.Result) error {
	proofs, err := d.proofs()
	if err != nil {
		return err
	}
	for _, r := range results {
		p := Proof{Name: r.Name, Equal: proofs[r.Name].Equal, Sequence: r.Sequence, Staging: r.Staging.Differs()}
		switch {
		case r.Sound():
			p.Equal = r.At
		case r.Verdict == verify.Differs:
			p.Drift = cmp.Or(r.Note, fmt.Sprintf("rows that differ: %d", r.Drifted))
		case r.Verdict == verify.Unchecked || r.Staging == nil:
			continue
		}
		proofs[r.Name] = p
	}
	return writeJSON(d.Path(proofFile), slices.SortedFunc(maps.Values(proofs), func(a, b Proof) int { return a.Compare(b.Name) }))
}
