package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"millrace/change"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/bigquery"
)

// Defaults that follow from using a Google service.
const (
	cloudRotation = time.Minute
	cloudMerge    = 5 * time.Minute
	// ownDataset holds the ledger when no one dataset holds all of staging.
	ownDataset = "millrace"
)

// Google is the settings of Google's services.
type Google struct {
	Project, Location string
	// Bucket is the name of a Cloud Storage bucket, and empty for a folder.
	Bucket string
	// Topic and Subscription are whole names, or empty.
	Topic, Subscription string
	// Publish is false if the bucket's own notifications feed the topic.
	Publish bool

	Dataset     string
	JSON        bool
	Daily       warehouse.Usage
	Concurrency int

	// The emulators are host:port.
	StorageEmulator, PubSubEmulator, BigQueryEmulator string

	partitions, clusters []tableRule[bigquery.Design]
}

// Design is what the first rules that match a table say.
func (g *Google) Design(table change.Name) bigquery.Design {
	d := firstMatch(g.partitions, table)
	d.Cluster = firstMatch(g.clusters, table).Cluster
	return d
}

var (
	projectForm  = regexp.MustCompile(`^([a-z0-9.-]+:)?[a-z][a-z0-9-]*$`)
	resourceForm = regexp.MustCompile(`^(projects/[^/]+/(topics|subscriptions)/)?[A-Za-z][\w.~+%-]{2,254}$`)
)

func googleSettings() []Setting {
	emulator := func(service, key string, into func(*Google) *string) Setting {
		return Setting{Key: key, Example: "localhost:9000", place: true, Help: "an emulator to use in place of " + service + ", with no TLS or credentials",
			set: func(c *Config, v string) error {
				return address(into(&c.Google), strings.TrimSuffix(strings.TrimPrefix(v, "http://"), "/"))
			}}
	}
	return []Setting{
		{Key: "project", Example: "my-project", place: true, Help: "the Google Cloud project of BigQuery and Pub/Sub",
			set: func(c *Config, v string) error {
				return matching(&c.Google.Project, v, projectForm, "a project's id, such as my-project")
			}},
		{Key: "topic", Example: "my_integration_notifs", Help: "the Pub/Sub topic that announces each file",
			set: func(c *Config, v string) error { return resource(&c.Google.Topic, v, "topics") }},
		{Key: "subscription", Example: "my_integration_notifs_sub", Help: "the Pub/Sub subscription that the merger listens to",
			set: func(c *Config, v string) error { return resource(&c.Google.Subscription, v, "subscriptions") }},
		{Key: "publisher", word: true, Default: "millrace", Help: "who publishes to the topic: millrace, or the bucket by its own notifications",
			set: func(c *Config, v string) error {
				c.Google.Publish = v != "bucket"
				return oneOf(v, "millrace", "bucket")
			}},
		{Key: "location", Example: "EU", place: true, Help: "the location of BigQuery's datasets; that of bigquery_dataset if not given, else US",
			set: func(c *Config, v string) error { c.Google.Location = v; return nil }},
		{Key: "bigquery_dataset", Example: ownDataset, Help: "the dataset for Millrace's own tables; by default staging_dataset if it has no placeholder, or else " + ownDataset,
			set: func(c *Config, v string) error { c.Google.Dataset = v; return nil }},
		{Key: "bigquery_partition", Example: "shop.orders=placed_at:month", List: true, Help: "partitions replicas, as pattern=column:unit with hour, day, month or year",
			set: func(c *Config, v string) error { return addRules(&c.Google.partitions, v, "a column", parsePartition) }},
		{Key: "bigquery_cluster", Example: "shop.orders=id,status", List: true, Help: "clusters replicas on other columns than their key, as pattern=column,column",
			set: func(c *Config, v string) error { return addRules(&c.Google.clusters, v, "a column", parseCluster) }},
		{Key: "bigquery_json", word: true, Default: "string", Help: "the type of a replica's JSON columns: string, which is exact, or json",
			set: func(c *Config, v string) error { c.Google.JSON = v == "json"; return oneOf(v, "string", "json") }},
		{Key: "bigquery_daily_loads", Default: fmt.Sprint(bigquery.DailyLoads), Help: "the most load jobs to run in a day; merges slow down to stay within it",
			set: func(c *Config, v string) error { return count(&c.Google.Daily.Loads, v, 1, 1e9) }},
		{Key: "bigquery_daily_bytes", Default: fmt.Sprintf("%dTiB", bigquery.DailyBytes>>40), Help: "the most bytes to be billed for in a day; merges slow down to stay within it",
			set: func(c *Config, v string) error { return size(&c.Google.Daily.Bytes, v, "1GB") }},
		{Key: "merge_concurrency", Default: fmt.Sprint(bigquery.Transactions), Help: "the most transactions that BigQuery runs for the stream at once",
			set: func(c *Config, v string) error { return count(&c.Google.Concurrency, v, 1, 1000) }},
		emulator("Cloud Storage", "storage_emulator", func(g *Google) *string { return &g.StorageEmulator }),
		emulator("Pub/Sub", "pubsub_emulator", func(g *Google) *string { return &g.PubSubEmulator }),
		emulator("BigQuery", "bigquery_emulator", func(g *Google) *string { return &g.BigQueryEmulator }),
	}
}

func matching(into *string, v string, form *regexp.Regexp, want string) error {
	if *into = v; !form.MatchString(v) {
		return fmt.Errorf("must be %s, not %q", want, v)
	}
	return nil
}

func resource(into *string, v, kind string) error {
	want := "a name of 3 to 255 characters that begins with a letter, or projects/PROJECT/" + kind + "/NAME"
	if parts := strings.Split(v, "/"); len(parts) == 4 && parts[2] != kind {
		return fmt.Errorf("must be %s, not %q", want, v)
	}
	return matching(into, v, resourceForm, want)
}

func parsePartition(text string) (bigquery.Design, error) {
	column, unit, _ := strings.Cut(text, ":")
	unit = strings.ToLower(cmp.Or(strings.TrimSpace(unit), "day"))
	if err := oneOf(unit, "hour", "day", "month", "year"); err != nil {
		return bigquery.Design{}, fmt.Errorf("has a unit that %w", err)
	}
	return bigquery.Design{Partition: strings.TrimSpace(column), Unit: strings.ToUpper(unit)}, nil
}

func parseCluster(text string) (d bigquery.Design, err error) {
	for column := range strings.SplitSeq(text, ",") {
		d.Cluster = append(d.Cluster, strings.TrimSpace(column))
	}
	if len(d.Cluster) > bigquery.MaxCluster {
		err = fmt.Errorf("takes at most %d columns", bigquery.MaxCluster)
	}
	return d, err
}

// Datasets are those whose names do not depend on the table.
func (c *Config) Datasets() []string {
	names := []string{c.Google.Dataset}
	for _, name := range []string{c.Names.StagingDataset, c.Names.ReplicaDataset} {
		if !strings.Contains(name, "{") && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func (c *Config) completeGoogle() error {
	g := &c.Google
	for kind, name := range map[string]*string{"topics": &g.Topic, "subscriptions": &g.Subscription} {
		if *name != "" && !strings.Contains(*name, "/") {
			if *name = "projects/" + g.Project + "/" + kind + "/" + *name; g.Project == "" {
				return errors.New("Pub/Sub needs the setting project")
			}
		}
	}
	if !g.Publish && g.Bucket == "" {
		return errors.New("publisher is bucket, but only a Cloud Storage bucket has notifications of its own")
	}
	if g.Bucket != "" && !c.Given("rotation_interval") {
		c.RotationInterval = cloudRotation
	}
	if c.Warehouse.Kind != BigQuery {
		return nil
	}
	if g.Project == "" {
		return errors.New("BigQuery needs the setting project")
	}
	if !c.Given("merge_interval") {
		c.MergeInterval = cloudMerge
	}
	if !c.Given("staging_retention") {
		c.StagingRetention = 0
	}
	if g.Dataset == "" {
		if g.Dataset = c.Names.StagingDataset; strings.Contains(g.Dataset, "{") {
			g.Dataset = ownDataset
		}
	}
	for _, name := range c.Datasets() {
		if bigquery.DatasetName(name) != name {
			return fmt.Errorf("%q cannot be a dataset's name: BigQuery allows only letters, digits and _", name)
		}
	}
	return nil
}
