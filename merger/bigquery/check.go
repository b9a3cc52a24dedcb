package bigquery

import (
	"context"
	"crypto/rand"
	"time"

	bq "cloud.google.com/go/bigquery"

	"millrace/change"
)

// CheckJobs makes sure that the account may run jobs. It costs nothing.
func (w *Warehouse) CheckJobs(ctx context.Context) error {
	return w.call(ctx, func(ctx context.Context) error {
		q := w.client.Query("SELECT 1")
		q.DryRun, q.Location = true, w.Location
		_, err := q.Run(ctx)
		return err
	})
}

// CheckDataset makes sure that a dataset is there and takes tables. It makes one, and removes it.
func (w *Warehouse) CheckDataset(ctx context.Context, name string) error {
	exists, _, err := w.findDataset(ctx, name)
	if err != nil {
		return err
	} else if !exists {
		return &change.Problem{Cause: "the project " + w.Project + " has no such dataset", Fix: "millrace setup creates it"}
	}
	probe := change.Name{Schema: name, Table: reservedPrefix + "probe_" + rand.Text()}
	if err := w.create(ctx, probe, &bq.TableMetadata{Schema: ledgerSchema, ExpirationTime: time.Now().Add(time.Hour)}); err != nil {
		return err
	}
	return w.remove(ctx, probe)
}

// hasRowPolicies uses the plain REST client, since the other has no call for it.
func (w *Warehouse) hasRowPolicies(ctx context.Context, name change.Name) (has bool, err error) {
	err = w.call(ctx, func(ctx context.Context) error {
		list, err := w.rest.RowAccessPolicies.List(w.Project, name.Schema, name.Table).PageSize(1).Context(ctx).Do()
		has = err == nil && len(list.RowAccessPolicies) > 0
		return err
	})
	return has, err
}
