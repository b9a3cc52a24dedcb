// What a stream will replicate. It is read from the request that creates the stream, never from the user's ticks.

// selectionOf applies a request to the source's list of tables.
function selectionOf(stream, kind, found) {
  const {includeObjects, excludeObjects} = renamed(stream.sourceConfig[kind + 'SourceConfig'], commonNames);
  const tablesOf = (databases) => databases.flatMap((d) => (d.mysqlTables ?? []).map((t) => ({
    key: d.database + '\0' + t.table, name: `${d.database}.${t.table}`, without: (t.mysqlColumns ?? []).map((c) => c.column),
  })));
  const included = includeObjects?.mysqlDatabases ?? found.map(({database}) => ({database}));
  const whole = included.filter((d) => !d.mysqlTables?.length).map((d) => d.database);
  const candidates = [...tablesOf(included), ...tablesOf(found.filter((d) => whole.includes(d.database)))];
  const rules = tablesOf(excludeObjects?.mysqlDatabases ?? []);
  const ruled = new Set(rules.map((t) => t.key));
  return {
    partial: rules.filter((t) => t.without.length > 0),
    complete: candidates.filter((t) => !ruled.has(t.key)),
    leftOut: rules.filter((t) => t.without.length === 0),
    everyDatabase: !includeObjects,
    whole,
  };
}

function newTablesText({everyDatabase, whole}, kind) {
  if (everyDatabase) return `New tables join the stream with all their columns, in every ${schemaWord(kind)}.`;
  if (whole.length > 0) return `New tables join the stream with all their columns, in ${whole.join(', ')}.`;
  return 'New tables do not join the stream.';
}

// selectionSummary lists the tables with columns left out first, so that those are on the first page.
function selectionSummary(stream, kind, found) {
  const selection = selectionOf(stream, kind, found);
  const all = [
    ...selection.partial.map((t) => [t, 'Without ' + t.without.join(', ')]),
    ...selection.complete.map((t) => [t, 'All columns']),
    ...selection.leftOut.map((t) => [t, 'Left out']),
  ];
  const rows = h('div.stack');
  const draw = () => show(rows, table(['Table', 'Replicated'], pages.slice(all).map(([t, text]) => ({key: t.key, cells: [t.name, text]}))), pages.controls(all));
  const pages = pager(draw, 10);
  draw();
  const taken = selection.partial.length + selection.complete.length;
  return h('section.stack', {'aria-label': 'Selection'}, h('p', h('b', `The stream replicates ${plural(taken, 'table')}. `), newTablesText(selection, kind)), rows);
}
