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

// CheckDatasetCreation makes sure that the account may create a dataset, if one is missing.
func (w *Warehouse) CheckDatasetCreation(ctx context.Context, name string) error {
	exists, location, err := w.findDataset(ctx, name)
	if err != nil {
		return err
	} else if exists {
		return w.CheckDataset(ctx, name)
	}
	probe := w.client.Dataset("millrace_probe_" + rand.Text())
	if err := w.call(ctx, func(ctx context.Context) error { return probe.Create(ctx, &bq.DatasetMetadata{Location: location}) }); err != nil {
		return err
	}
	return w.call(ctx, probe.Delete)
}

// hasRowPolicies asks a query's statistics, since only a table's owners may list
// its policies. The plain REST client is the one that shows those.
func (w *Warehouse) hasRowPolicies(ctx context.Context, name change.Name) (has bool, err error) {
	o, err := w.query(ctx, "policies", countRows(name))
	if err != nil {
		return false, err
	}
	err = w.call(ctx, func(ctx context.Context) error {
		job, err := w.rest.Jobs.Get(w.Project, o.job.ID()).Location(w.jobLocation()).Context(ctx).Do()
		if err == nil && job.Statistics != nil && job.Statistics.RowLevelSecurityStatistics != nil {
			has = job.Statistics.RowLevelSecurityStatistics.RowLevelSecurityApplied
		}
		return err
	})
	return has, err
}
