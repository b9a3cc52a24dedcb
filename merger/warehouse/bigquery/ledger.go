package bigquery

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	bq "cloud.google.com/go/bigquery"
	"google.golang.org/api/iterator"

	"millrace/change"
	"millrace/merger/warehouse"
)

// label marks the tables and jobs that are Millrace's.
const label = "millrace"

// movedText is what a script fails with if the ledger is ahead of it.
const movedText = "millrace: the ledger has moved on"

// ledgerRow is an entry as a query's parameter or result.
type ledgerRow struct {
	Name     string `bigquery:"name"`
	Revision int64  `bigquery:"revision"`
	State    string `bigquery:"state"`
}

var ledgerSchema = bq.Schema{
	{Name: "name", Type: bq.StringFieldType}, {Name: "revision", Type: bq.IntegerFieldType}, {Name: "state", Type: bq.StringFieldType},
}

// ledgerTable is what the ledger's table says of itself.
type ledgerTable struct{ epoch, location string }

// epoch is the ledger's random id, or empty if there is no ledger. It is part of every job's id
// and every table's label, so nothing of an earlier ledger is taken for this one's.
func (w *Warehouse) epoch() string { return cmp.Or(w.found.Load(), new(ledgerTable)).epoch }

// jobLocation is that of the ledger, and so of every job.
func (w *Warehouse) jobLocation() string { return cmp.Or(w.found.Load(), new(ledgerTable)).location }

// Entries implements warehouse.Warehouse. It creates nothing.
func (w *Warehouse) Entries(ctx context.Context) (entries []warehouse.Entry, err error) {
	if exists, err := w.findLedger(ctx); !exists {
		return nil, err
	}
	return w.entries(ctx)
}

// hasReached reports whether the ledger has an entry's revision, or a later one.
func (w *Warehouse) hasReached(ctx context.Context, e warehouse.Entry) (bool, error) {
	entries, err := w.entries(ctx)
	return slices.ContainsFunc(entries, func(o warehouse.Entry) bool { return o.Name == e.Name && o.Revision >= e.Revision }), err
}

func (w *Warehouse) entries(ctx context.Context) (entries []warehouse.Entry, err error) {
	o, err := w.query(ctx, "read", w.readLedger())
	if err != nil {
		return nil, fmt.Errorf("read the ledger: %w", err)
	}
	err = w.call(ctx, func(ctx context.Context) error {
		rows, err := o.job.Read(ctx)
		for err == nil {
			var r ledgerRow
			if err = rows.Next(&r); err == nil {
				entries = append(entries, warehouse.Entry(r))
			}
		}
		if errors.Is(err, iterator.Done) {
			return nil
		}
		return err
	})
	return entries, err
}

func (w *Warehouse) findLedger(ctx context.Context) (exists bool, err error) {
	meta, err := w.lookUp(ctx, w.ledger)
	if err != nil {
		return false, err
	} else if meta == nil {
		w.found.Store(nil)
		return false, nil
	}
	w.found.Store(&ledgerTable{epoch: meta.Labels[label], location: meta.Location})
	if w.epoch() == "" {
		return false, &change.Problem{Cause: w.ledger.String() + " has lost its label " + label, Fix: "restore it: the jobs that wrote to the table carry the same label"}
	}
	return true, nil
}

func (w *Warehouse) createLedger(ctx context.Context) error {
	if _, err := w.EnsureDataset(ctx, w.Dataset); err != nil {
		return err
	}
	err := w.create(ctx, w.ledger, &bq.TableMetadata{
		Description: "How far Millrace has merged. Without it, the stream's tables cannot be continued.",
		Schema:      ledgerSchema, Labels: map[string]string{label: strings.ToLower(rand.Text()[:16])},
	})
	if err != nil {
		return err
	}
	if exists, err := w.findLedger(ctx); exists || err != nil {
		return err
	}
	return fmt.Errorf("%s is not there after it was created", w.ledger)
}

// DropLedger is for a stream that is erased. The next ledger has another epoch.
func (w *Warehouse) DropLedger(ctx context.Context) error { return w.remove(ctx, w.ledger) }

func (w *Warehouse) readLedger() string {
	return "SELECT name, revision, state FROM " + quoteTable(w.ledger) +
		" WHERE TRUE QUALIFY ROW_NUMBER() OVER (PARTITION BY name ORDER BY revision DESC) = 1 ORDER BY name"
}

// fence fails unless the ledger is behind every entry.
func (w *Warehouse) fence() string {
	return "ASSERT NOT EXISTS (SELECT 1 FROM " + quoteTable(w.ledger) + " l JOIN UNNEST(@entries) e ON l.name = e.name" +
		" WHERE e.revision BETWEEN 1 AND l.revision) AS " + quoteText(movedText)
}

// appendEntries only inserts, so the transactions of different tables do not conflict.
func (w *Warehouse) appendEntries() string {
	return "INSERT INTO " + quoteTable(w.ledger) + " (name, revision, state) SELECT e.name, e.revision, e.state FROM UNNEST(@entries) e WHERE e.state <> ''"
}

// compactLedger goes with a shard's progress. Since it deletes, BigQuery lets only one such transaction run at a time.
func (w *Warehouse) compactLedger() string {
	ledger := quoteTable(w.ledger)
	return "DELETE FROM " + ledger + " l WHERE l.state = " + quoteText(warehouse.Removed) +
		" OR EXISTS (SELECT 1 FROM " + ledger + " n WHERE n.name = l.name AND n.revision > l.revision)"
}
