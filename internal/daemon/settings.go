package daemon

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	pb "cloud.google.com/go/datastream/apiv1/datastreampb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"millrace/change"
	"millrace/internal/config"
	"millrace/merger/schema"
	"millrace/merger/state"
)

// labelPrefix begins the labels that stand for settings, for which Datastream has no field.
const labelPrefix = "millrace-"

// None of these names a file, an address or a credential.
var (
	profileLabels = []string{"tls", "tls_server_name", "ssh_host_key"}
	streamLabels  = []string{
		"only", "row_filter", "combine", "logical_key", "hash_columns", "table_mode", "backfill_chunk_rows", "backfill_rows_per_second", "copy_interval", "verify_interval", "on_drift", "rotation_interval", "merge_interval",
		"file_retention", "staging_retention", "warehouse_memory", "compression", "folder_placeholders", "warehouse", "iceberg_partition", "iceberg_sort", "iceberg_format_version",
	}
)

// LocalBucket is the name of a bucket that is always a folder.
const LocalBucket = "local"

func invalid(format string, name string) error {
	return status.Errorf(codes.InvalidArgument, format, name)
}

// given collects a stream's settings, each with the field that it came from.
type given map[string]config.Given

func (g given) set(key, field string, items ...string) {
	g[key] = config.Given{Where: field, Items: append(g[key].Items, items...)}
}

func (g given) labels(labels map[string]string, allowed []string) error {
	for _, label := range slices.Sorted(maps.Keys(labels)) {
		name, ours := strings.CutPrefix(label, labelPrefix)
		if key := strings.ReplaceAll(name, "-", "_"); ours && !slices.Contains(allowed, key) {
			return status.Errorf(codes.InvalidArgument, "the label %s is not one of Millrace's, which are %s%s", label, labelPrefix,
				strings.ReplaceAll(strings.Join(allowed, ", "+labelPrefix), "_", "-"))
		} else if ours {
			g[key] = config.Given{Where: "labels." + label, Items: []string{labels[label]}}
		}
	}
	return nil
}

var hostForm = regexp.MustCompile(`^[A-Za-z0-9_.:%-]+$`)

func address(field, host string, port, usual int32) (string, error) {
	if host = strings.Trim(strings.TrimSpace(host), "[]"); !hostForm.MatchString(host) {
		return "", invalid("%s.hostname must be a host's name or address", field)
	}
	return net.JoinHostPort(host, strconv.Itoa(int(cmp.Or(port, usual)))), nil
}

func (g given) source(p *pb.ConnectionProfile) error {
	l := LoginOf(p)
	if l == nil {
		return invalid("the source's profile %s must have a mysqlProfile or a postgresqlProfile", p.GetName())
	} else if l.User == "" {
		return invalid("%s.username is required", l.Field)
	} else if l.Dialect == change.PostgreSQL && l.Database == "" {
		return invalid("%s.database is required", l.Field)
	}
	host, err := address(l.Field, l.Host, l.Port, config.UsualPort(l.Dialect))
	if err != nil {
		return err
	}
	g.set("source", l.Field, config.Source{Dialect: l.Dialect, User: l.User, Addresses: []string{host}, Database: l.Database}.URL())
	g.set("password", l.Field+".password", *l.Password)
	g.set("tls_ca", "sslConfig.caCertificate", *l.CA)
	g.set("tls_cert", "sslConfig.clientCertificate", *l.Certificate)
	g.set("tls_key", "sslConfig.clientKey", *l.Key)
	g.set("tls_server_name", "sslConfig.serverCertificateHostname", l.ServerName)
	if l.TLS && *l.CA == "" && l.ServerName == "" {
		g.set("tls", "sslConfig", "required")
	}
	if ssh := p.GetForwardSshConnectivity(); ssh != nil {
		if host, err = address("forwardSshConnectivity", ssh.Hostname, ssh.Port, 22); err != nil {
			return err
		}
		g.set("ssh_tunnel", "forwardSshConnectivity", ssh.Username+"@"+host)
		g.set("ssh_password", "forwardSshConnectivity.password", ssh.GetPassword())
		g.set("ssh_key", "forwardSshConnectivity.privateKey", ssh.GetPrivateKey())
	}
	return g.labels(p.Labels, profileLabels)
}

// tree adds the tables of one to a setting, and its columns to another. Those tables are then left out of the first, unless it is to have all.
func (g given) tree(field string, tree *pb.MysqlRdbms, tables, columns string, all bool) error {
	part := func(name string) string {
		if name == "*" {
			return name
		}
		return config.Literal(name)
	}
	for _, database := range tree.GetMysqlDatabases() {
		if database.Database == "" || slices.ContainsFunc(database.MysqlTables, func(t *pb.MysqlTable) bool { return t.Table == "" }) {
			return invalid("%s has a database or a table with no name", field)
		} else if len(database.MysqlTables) == 0 {
			g.set(tables, field, part(database.Database)+".*")
		}
		for _, table := range database.MysqlTables {
			name := part(database.Database) + "." + part(table.Table)
			if len(table.MysqlColumns) == 0 || all {
				g.set(tables, field, name)
			} else if columns == "" {
				return invalid("%s cannot name columns", field)
			}
			for _, column := range table.MysqlColumns {
				g.set(columns, field, name+"."+part(column.Column))
			}
		}
	}
	return nil
}

func (g given) selection(s *pb.Stream, dialect change.Dialect) error {
	source, unfilled := s.GetSourceConfig().GetMysqlSourceConfig(), s.GetBackfillAll().GetMysqlExcludedObjects()
	if own := s.GetSourceConfig().GetPostgresqlSourceConfig(); dialect == change.PostgreSQL {
		if own == nil || unfilled != nil {
			return invalid("a postgresqlProfile needs %s, and no mysqlExcludedObjects", "sourceConfig.postgresqlSourceConfig")
		}
		g.set("replication_slot", "replicationSlot", own.ReplicationSlot)
		g.set("publication", "publication", own.Publication)
		source = &pb.MysqlSourceConfig{IncludeObjects: CommonTree(own.IncludeObjects), ExcludeObjects: CommonTree(own.ExcludeObjects), MaxConcurrentBackfillTasks: own.MaxConcurrentBackfillTasks}
		unfilled = CommonTree(s.GetBackfillAll().GetPostgresqlExcludedObjects())
	} else if source == nil || s.GetBackfillAll().GetPostgresqlExcludedObjects() != nil {
		return invalid("%s is required, and no postgresqlExcludedObjects", "sourceConfig.mysqlSourceConfig")
	}
	if s.BackfillStrategy == nil {
		return invalid("%s is required", "backfillAll or backfillNone")
	}
	if g.set("backfill", "backfillNone", map[bool]string{true: "none", false: "auto"}[s.GetBackfillNone() != nil]); source.MaxConcurrentBackfillTasks != 0 {
		g.set("backfill_workers", "maxConcurrentBackfillTasks", strconv.Itoa(int(source.MaxConcurrentBackfillTasks)))
	}
	return cmp.Or(
		g.tree("includeObjects", source.IncludeObjects, "include", "include_columns", true),
		g.tree("excludeObjects", source.ExcludeObjects, "exclude", "exclude_columns", false),
		g.tree("backfillAll", unfilled, "backfill_exclude", "", false))
}

var bucketForm = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,220}[a-z0-9]$`)

// Bucket says where a profile's is. A plain name is a folder of the data directory unless the daemon is set up for Google Cloud.
func (d *Daemon) Bucket(p *pb.GcsProfile) (string, error) {
	name, cloud := strings.CutPrefix(p.Bucket, "gs://")
	if name, ok := strings.CutPrefix(p.Bucket, "s3://"); ok && bucketForm.MatchString(name) {
		return p.Bucket, nil
	} else if !bucketForm.MatchString(name) {
		return "", invalid("%s must be a bucket's name, with no path", "gcsProfile.bucket")
	} else if cloud || name != LocalBucket && d.Cloud() {
		return "gs://" + name, nil
	}
	return path.Join("buckets", name), nil
}

func (g given) files(d *Daemon, r *record, p *pb.GcsProfile, c *pb.GcsDestinationConfig) (err error) {
	if r.Bucket == "" {
		if r.Bucket, err = d.Bucket(p); err != nil {
			return err
		}
	}
	bucket := r.Bucket
	if !config.IsRemote(bucket) {
		if bucket = filepath.Join(d.Config.DataDir, bucket); !d.Settings().Given("file_retention") {
			g.set("file_retention", "", "7d")
		}
	}
	g.set("bucket", "gcsProfile.bucket", bucket)
	steps := strings.FieldsFunc(p.RootPath+"/"+c.Path, func(r rune) bool { return r == '/' })
	if strings.Contains(strings.Join(steps, "/"), ".millrace") {
		return invalid("%s may not hold .millrace", "gcsProfile.rootPath and gcsDestinationConfig.path")
	}
	g.set("prefix", "gcsProfile.rootPath and gcsDestinationConfig.path", strings.Join(steps, "/"))
	if c.FileRotationMb != 0 {
		g.set("file_size", "fileRotationMb", fmt.Sprint(c.FileRotationMb, "MB"))
	}
	if c.FileRotationInterval != nil {
		g.set("rotation_interval", "fileRotationInterval", fmt.Sprint(c.FileRotationInterval.AsDuration().Milliseconds(), "ms"))
	}
	if lines := c.GetJsonFileFormat(); lines != nil {
		g.set("file_format", "jsonFileFormat", "json")
		g.set("compression", "jsonFileFormat", map[bool]string{true: "gzip", false: "none"}[lines.Compression == pb.JsonFileFormat_GZIP])
		g.set("schema_files", "jsonFileFormat", strconv.FormatBool(lines.SchemaFileFormat == pb.JsonFileFormat_AVRO_SCHEMA_FILE))
	}
	return nil
}

func (g given) bigQuery(c *pb.BigQueryDestinationConfig) error {
	g.set("warehouse", "bigqueryDestinationConfig", "bigquery")
	if single := c.GetSingleTargetDataset(); single != nil {
		dataset := strings.NewReplacer("projects/", "", "/datasets/", ":").Replace(single.DatasetId)
		if at := strings.LastIndexAny(dataset, ":."); at >= 0 {
			g.set("project", "singleTargetDataset.datasetId", dataset[:at])
			dataset = dataset[at+1:]
		}
		if dataset == "" || strings.ContainsAny(dataset, "{}") {
			return invalid("%s must be project:dataset", "singleTargetDataset.datasetId")
		}
		g.set("replica_dataset", "singleTargetDataset.datasetId", dataset)
		g.set("staging_dataset", "singleTargetDataset.datasetId", dataset+"_log")
		g.set("replica_table", "", schema.SchemaField+"_"+schema.TableField)
		g.set("staging_table", "", schema.SchemaField+"_"+schema.TableField+"_log")
	} else if many := c.GetSourceHierarchyDatasets(); many != nil {
		prefix := many.GetDatasetTemplate().GetDatasetIdPrefix()
		if strings.ContainsAny(prefix, "{}") {
			return invalid("%s must be letters, digits and _", "datasetTemplate.datasetIdPrefix")
		} else if prefix != "" {
			prefix += "_"
		}
		g.set("project", "sourceHierarchyDatasets.projectId", many.GetProjectId())
		g.set("location", "datasetTemplate.location", many.GetDatasetTemplate().GetLocation())
		g.set("replica_dataset", "datasetTemplate.datasetIdPrefix", prefix+schema.SchemaField)
		g.set("staging_dataset", "datasetTemplate.datasetIdPrefix", prefix+schema.SchemaField+"_log")
	} else {
		return invalid("%s is required", "singleTargetDataset or sourceHierarchyDatasets")
	}
	if c.DataFreshness != nil {
		g.set("merge_interval", "dataFreshness", fmt.Sprint(max(1000, c.DataFreshness.AsDuration().Milliseconds()), "ms"))
	}
	if c.GetAppendOnly() != nil {
		g.set("table_mode", "appendOnly", string(state.AppendOnly))
	}
	return nil
}

// postgres reaches a destination as it would a source.
func (g given) postgres(p *pb.ConnectionProfile) error {
	if p.Connectivity != nil {
		return invalid("%s is only for a source", "forwardSshConnectivity")
	}
	login := given{}
	err := login.source(p)
	for key, value := range login {
		if key == "source" {
			g["warehouse"] = value
		} else {
			g["warehouse_"+key] = value
		}
	}
	return err
}

// configure gives the settings that a definition and its profiles come to. It decides the record's bucket, if that is still open.
func (d *Daemon) configure(r *record, profile func(name string) *pb.ConnectionProfile) (*config.Config, error) {
	s, g := r.Stream, given{}
	from, to := s.GetSourceConfig().GetSourceConnectionProfile(), s.GetDestinationConfig().GetDestinationConnectionProfile()
	for field, name := range map[string]string{"sourceConfig.sourceConnectionProfile": from, "destinationConfig.destinationConnectionProfile": to} {
		if p := profile(name); p == nil || d.fixedProfile(name) != nil {
			return nil, status.Errorf(codes.InvalidArgument, "%s must name a profile that the API has made, and %q is none", field, name)
		}
	}
	err := g.source(profile(from))
	if err == nil {
		err = g.selection(s, LoginOf(profile(from)).Dialect)
	}
	files, tables := s.DestinationConfig.GetGcsDestinationConfig(), s.DestinationConfig.GetBigqueryDestinationConfig()
	switch {
	case err != nil:
	case files != nil && profile(to).GetGcsProfile() != nil:
		err = g.files(d, r, profile(to).GetGcsProfile(), files)
	case tables != nil && profile(to).GetBigqueryProfile() != nil:
		err = g.bigQuery(tables)
	case files == nil && tables == nil && profile(to).GetPostgresqlProfile() != nil:
		err = g.postgres(profile(to))
	default:
		err = invalid("%s needs gcsDestinationConfig for a gcsProfile, bigqueryDestinationConfig for a bigqueryProfile, or neither for a postgresqlProfile", "destinationConfig")
	}
	for label, kind := range s.Labels {
		if label == labelPrefix+"warehouse" && (files == nil || !strings.EqualFold(kind, string(config.Iceberg))) {
			err = cmp.Or(err, invalid("the label %s may only be iceberg, with a gcsDestinationConfig", label))
		}
	}
	if err = cmp.Or(err, g.labels(s.Labels, streamLabels)); err != nil {
		return nil, err
	}
	g.set("stream_name", "name", s.Name)
	g.set("start_position", "cdcStrategy", r.StartPosition)
	cfg, err := d.Settings().Derive(ID(s.Name), g)
	if err != nil {
		return nil, invalid("%s", strings.TrimPrefix(err.Error(), ": "))
	} else if !cfg.Capture {
		return nil, invalid("the label %sonly may be capture or both", labelPrefix)
	}
	cfg.OwnBucket = r.Bucket == path.Join("buckets", LocalBucket)
	return cfg, nil
}

// Reach gives the settings that connect to a source's profile.
func (d *Daemon) Reach(p *pb.ConnectionProfile) (*config.Config, error) {
	for _, u := range d.Units() {
		if u.Fixed && p.Name != "" && u.Definition().GetSourceConfig().GetSourceConnectionProfile() == p.Name {
			return u.Config(), nil
		}
	}
	g := given{}
	if err := g.source(p); err != nil {
		return nil, err
	}
	cfg, err := d.Settings().Derive("profile", g)
	if err != nil {
		return nil, invalid("%s", err.Error())
	}
	return cfg, nil
}
