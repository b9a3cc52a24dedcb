package bigquery

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	bq "cloud.google.com/go/bigquery"
	"google.golang.org/api/googleapi"

	"millrace/change"
	"millrace/merger/warehouse"
)

// quotaPause is how long to wait for a daily quota, which refills in steps.
const quotaPause = 10 * time.Minute

// tooLarge is the reason for a result that needs a table to go to.
const tooLarge = "responseTooLarge"

var tooManyPartitions = regexp.MustCompile(`(?i)too many partitions|number of partitions`)

// reason is BigQuery's word for what went wrong with a call or a job.
func reason(err error) string {
	if job, ok := errors.AsType[*bq.Error](err); ok {
		return job.Reason
	}
	if reply, ok := errors.AsType[*googleapi.Error](err); ok && len(reply.Errors) > 0 {
		return reply.Errors[0].Reason
	}
	return ""
}

func hasStatus(err error, code int) bool {
	reply, ok := errors.AsType[*googleapi.Error](err)
	return ok && reply.Code == code
}

func notFound(err error) bool { return hasStatus(err, http.StatusNotFound) }

func duplicate(err error) bool { return hasStatus(err, http.StatusConflict) }

// passing reports whether the same job may well succeed if it is sent again.
func passing(err error) bool {
	if change.IsProblem(err) || reason(err) == "quotaExceeded" {
		return false
	}
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	return !slices.Contains([]string{"invalid", "invalidQuery", "notFound", "resourcesExceeded", "billingTierLimitExceeded", tooLarge}, reason(err)) ||
		slices.ContainsFunc([]string{"serialize access", "concurrent update", "Too many DML statements"}, says)
}

// explain names the remedy for what only the operator can mend.
func (w *Warehouse) explain(err error) error {
	problem := func(cause, fix string) error { return &change.Problem{Cause: cause, Err: err, Fix: fix} }
	if reason(err) != "" && !change.IsProblem(err) && tooManyPartitions.MatchString(err.Error()) {
		return problem("the replica needs more partitions than BigQuery allows, which is 4,000 in a statement and 10,000 in a table",
			"give bigquery_partition a coarser unit, such as month; if the replica is there already, then backfill the table")
	}
	switch reason(err) {
	case "accessDenied":
		role := "roles/bigquery.dataEditor on the staging and replica datasets"
		if strings.Contains(strings.ToLower(err.Error()), "policy tag") {
			role = "roles/datacatalog.categoryFineGrainedReader on the policy tags of the replica's columns"
		} else if strings.Contains(err.Error(), "bigquery.jobs.") {
			role = "roles/bigquery.jobUser on the project " + w.Project
		} else if strings.Contains(err.Error(), "bigquery.datasets.create") {
			role = "roles/bigquery.user on the project " + w.Project + ", or create the dataset"
		}
		return problem("BigQuery denies access", "grant this account "+role)
	case "billingNotEnabled":
		return problem("the project "+w.Project+" has no billing, without which BigQuery runs no MERGE", "link it to a billing account")
	case "accessNotConfigured":
		return problem("BigQuery is not enabled", "gcloud services enable bigquery.googleapis.com --project "+w.Project)
	case "quotaExceeded":
		w.spend(warehouse.Usage{Pause: quotaPause})
	}
	return err
}
