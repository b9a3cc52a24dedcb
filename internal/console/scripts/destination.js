// The wizard's step that chooses a warehouse.

function destinationStep(plan) {
  const formats = {avro: {avroFileFormat: {}}, json: {jsonFileFormat: {compression: 'NO_COMPRESSION'}}, gzip: {jsonFileFormat: {compression: 'GZIP'}}};
  return {
    title: 'Destination', question: 'Where do the changes go?',
    content: [
      radios('Destination', 'kind', [
        ['local', 'This machine', 'Files in the data directory, merged into the embedded DuckDB. It needs no set-up.'],
        ['postgresql', 'PostgreSQL', 'A PostgreSQL database that psql, dbt and BI tools can query.'],
        ['iceberg', 'Apache Iceberg', "Tables that Trino, Spark and ClickHouse can query. They are on this machine, unless the daemon's settings name another place."],
        ['bucket', 'Cloud Storage or S3', "Files in a bucket, merged into the embedded DuckDB, with the daemon's credentials."],
        ['bigquery', 'BigQuery', "A dataset for each database, with the daemon's Google credentials."],
      ]),
      conditional((form) => form.kind.value === 'postgresql',
        h('div.fields',
          field('Host', 'hostname', {required: true}), field('Port', 'port', {type: 'number', min: 1, max: 65535, placeholder: '5432'}),
          field('User', 'username', {required: true}), field('Password', 'password', {type: 'password', autocomplete: 'new-password'}),
          field('Database', 'database', {required: true}), select('Encryption', 'tls', tlsModes)),
        certificateFields()),
      conditional((form) => form.kind.value === 'bucket', field('Bucket', 'bucket', {required: true, placeholder: 'gs://my-bucket or s3://my-bucket'})),
      conditional((form) => form.kind.value === 'iceberg', h('div.fields',
        select('Format version', labelOf('iceberg_format_version'), [['2', '2, which every engine reads'], ['3', '3, with deletion vectors']]),
        field('Partitioning', labelOf('iceberg_partition'), {placeholder: 'shop.orders=day(placed_at)'}),
        field('Sort order', labelOf('iceberg_sort'), {placeholder: 'shop.orders=placed_at'}))),
      conditional((form) => form.kind.value === 'bigquery', h('div.fields',
        field('Project', 'projectId', {required: true}), field('Location', 'location', {value: 'US', required: true}), field('Prefix of the datasets', 'datasetIdPrefix'))),
      conditional((form) => ['local', 'bucket'].includes(form.kind.value), h('div.fields',
        select('File format', 'format', [['avro', 'Avro, the fastest'], ['json', 'JSON lines'], ['gzip', 'JSON lines, gzipped']]),
        field('Path', 'path', {placeholder: "The stream's id"}))),
      settingFields(),
    ],
    work({kind, bucket, projectId, location, datasetIdPrefix, format = 'avro', path = '', ...others}) {
      const {displayName} = plan.stream;
      plan.labels = {...labelsIn(others), [labelOf('warehouse')]: kind === 'iceberg' ? kind : undefined};
      if (kind === 'postgresql') {
        plan.destination = databaseProfile({...others, dialect: kind});
        plan.stream.destinationConfig = {};
      } else if (kind === 'bigquery') {
        const datasetTemplate = {location: location.trim(), datasetIdPrefix: datasetIdPrefix.trim()};
        plan.destination = {displayName, bigqueryProfile: {}};
        plan.stream.destinationConfig = {bigqueryDestinationConfig: {sourceHierarchyDatasets: {projectId: projectId.trim(), datasetTemplate}}};
      } else {
        plan.destination = {displayName, gcsProfile: {bucket: kind === 'bucket' ? bucket.trim().replace(/^(?!gs:|s3:)/, 'gs://').replace(/\/$/, '') : 'local'}};
        plan.stream.destinationConfig = {gcsDestinationConfig: {path: path.trim() || plan.id, ...formats[format]}};
      }
    },
  };
}
