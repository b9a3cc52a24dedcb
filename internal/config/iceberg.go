package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"millrace/change"
	"millrace/merger/warehouse/iceberg/lake"
)

// IcebergTables is the settings of that warehouse.
type IcebergTables struct {
	// Location is an absolute folder, or a bucket's address with a path and no slash at its end.
	Location string
	// Catalog has no URL if there is none.
	Catalog           lake.RESTOptions
	Format, Snapshots int

	partitions []tableRule[[]lake.PartitionTerm]
	sorts      []tableRule[[]lake.SortTerm]
}

// Design is what the first rules that match a table say.
func (i *IcebergTables) Design(table change.Name) lake.Design {
	return lake.Design{Partition: firstMatch(i.partitions, table), Sort: firstMatch(i.sorts, table)}
}

func icebergSettings() []Setting {
	return []Setting{
		{Key: "iceberg_location", Example: "s3://my-bucket/lake", path: true, place: true, set: setLocation,
			Help: "the folder of the Iceberg tables, which may be in an s3:// or gs:// bucket; iceberg in the data directory if not given"},
		{Key: "iceberg_catalog", Example: "http://catalog:8181", place: true, Help: "the address of a REST catalog; with none, each table's folder has its metadata",
			set: func(c *Config, v string) error {
				return webAddress(&c.Iceberg.Catalog.URL, strings.TrimSuffix(strings.TrimRight(v, "/ "), "/v1"))
			}},
		{Key: "iceberg_warehouse", Example: "analytics", place: true, Help: "the name that the catalog has for the warehouse, if it asks for one",
			set: func(c *Config, v string) error { c.Iceberg.Catalog.Warehouse = v; return nil }},
		hidden("iceberg_token", "a bearer token for the catalog"),
		text("iceberg_token_file", "/run/secrets/catalog", "a file that holds the catalog's bearer token"),
		hidden("iceberg_credential", "an OAuth2 client's id and secret, as id:secret, in place of a token"),
		text("iceberg_credential_file", "/run/secrets/catalog", "a file that holds the OAuth2 client's id:secret"),
		{Key: "iceberg_token_url", Example: "https://login.example.com/token", Help: "the OAuth2 token endpoint; the catalog's own by default",
			set: func(c *Config, v string) error { return webAddress(&c.Iceberg.Catalog.TokenURL, v) }},
		{Key: "iceberg_scope", Default: "catalog", Help: "the OAuth2 scope to ask for",
			set: func(c *Config, v string) error { c.Iceberg.Catalog.Scope = v; return nil }},
		{Key: "iceberg_format_version", Default: "2", Help: "the format of new tables: 2 uses position deletes, and 3 uses deletion vectors",
			set: func(c *Config, v string) error { return count(&c.Iceberg.Format, v, 2, 3) }},
		{Key: "iceberg_snapshots", Default: "100", Help: "how many snapshots each table keeps",
			set: func(c *Config, v string) error { return count(&c.Iceberg.Snapshots, v, 2, 100_000) }},
		{Key: "iceberg_partition", Example: "shop.orders=day(placed_at), bucket(16, id)", List: true,
			Help: "partitions replicas, as pattern= and columns, or year, month, day, hour, bucket or truncate of them",
			set: func(c *Config, v string) error {
				return addRules(&c.Iceberg.partitions, v, "a column", lake.ParsePartition)
			}},
		{Key: "iceberg_sort", Example: "shop.orders=region, placed_at desc", List: true, Help: "sorts the rows of replicas' files, as pattern= and columns",
			set: func(c *Config, v string) error {
				return addRules(&c.Iceberg.sorts, v, "a column", func(text string) ([]lake.SortTerm, error) { return lake.ParseSort(text), nil })
			}},
	}
}

// reachesCatalog reports whether a setting is of the catalog's credentials.
func reachesCatalog(key string) bool {
	return strings.HasPrefix(key, "iceberg_token") || strings.HasPrefix(key, "iceberg_credential") || key == "iceberg_scope"
}

// webAddress never quotes the value, which may hold a password.
func webAddress(into *string, v string) error {
	u, err := url.Parse(strings.TrimSpace(v))
	if err != nil || !slices.Contains([]string{"http", "https"}, u.Scheme) || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return errors.New("must be an address such as http://host:port, with no user, password or query")
	}
	*into = strings.TrimRight(u.String(), "/")
	return nil
}

func setLocation(c *Config, v string) (err error) {
	if v = strings.TrimPrefix(strings.TrimSpace(v), "file://"); !IsRemote(v) && !halfScheme.MatchString(v) {
		c.Iceberg.Location, err = filepath.Abs(v)
		return err
	}
	bucket, path, err := splitBucket(v)
	if err == nil && path != "" && !fs.ValidPath(path) {
		err = fmt.Errorf("must have a plain path, not %q", path)
	}
	c.Iceberg.Location = strings.TrimSuffix(bucket+"/"+path, "/")
	return err
}

func (c *Config) completeIceberg() (err error) {
	i := &c.Iceberg
	if c.Warehouse.Kind != Iceberg {
		return nil
	} else if c.Shard.Count > 1 {
		return errors.New("shards cannot share an Iceberg warehouse; leave out the setting shard")
	} else if i.Location == "" {
		if i.Location, err = filepath.Abs(filepath.Join(c.DataDir, "iceberg")); err != nil {
			return err
		}
	}
	if strings.ContainsAny(i.Location, "#?") {
		return fmt.Errorf("query engines would read the # or ? in %s as the end of the path; choose another iceberg_location", i.Location)
	}
	bucket := c.Bucket
	if !IsRemote(bucket) {
		bucket, _ = filepath.Abs(bucket) // without it the two count as apart
	}
	if files := bucket + "/" + c.Prefix.Root(); strings.HasPrefix(i.Location+"/", files) {
		return fmt.Errorf("iceberg_location must lie outside %s, or consumers of that prefix would mistake its files for changes", files)
	}
	token, errToken := c.material("iceberg_token")
	credential, errCredential := c.material("iceberg_credential")
	i.Catalog.Token, i.Catalog.Credential = strings.TrimSpace(token), strings.TrimSpace(credential)
	if token != "" && credential != "" {
		return errors.New("give iceberg_token or iceberg_credential, not both")
	}
	return errors.Join(errToken, errCredential)
}
