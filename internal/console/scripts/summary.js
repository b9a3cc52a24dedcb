// What a stream will replicate. It is read from the request that creates or changes the stream, never from the user's ticks.

// selectionOf applies a request to the source's list of tables.
function selectionOf(stream, kind, found) {
  const {includeObjects, excludeObjects} = renamed(stream.sourceConfig[kind + 'SourceConfig'], commonNames);
  const tablesOf = (databases) => databases.flatMap((d) => (d.mysqlTables ?? []).map((t) => ({
    key: d.database + '\0' + t.table, name: `${d.database}.${t.table}`, pattern: patternOf(d.database, t.table), without: (t.mysqlColumns ?? []).map((c) => c.column),
  })));
  const everyDatabase = !includeObjects?.mysqlDatabases?.length;
  const excluded = excludeObjects?.mysqlDatabases ?? [];
  const included = (everyDatabase ? found.map(({database}) => ({database})) : includeObjects.mysqlDatabases)
    .filter((d) => !excluded.some((other) => other.database === d.database && !other.mysqlTables?.length));
  const whole = included.filter((d) => !d.mysqlTables?.length).map((d) => d.database);
  const rules = tablesOf(excluded);
  const leftOut = rules.filter((t) => t.without.length === 0);
  const isLeftOut = new Set(leftOut.map((t) => t.key));
  const withouts = new Map(rules.map((t) => [t.key, t.without]));
  const [filters, ownModes] = Object.values(tableRules).map((label) => new Map(rulesIn(stream.labels?.[label]).map((rule) => [rule.tables, rule.value])));
  const taken = [...tablesOf(included), ...tablesOf(found.filter((d) => whole.includes(d.database)))].filter((t) => !isLeftOut.has(t.key))
    .map((t) => ({...t, notes: tableNotes({without: withouts.get(t.key) ?? [], filter: filters.get(t.pattern), mode: ownModes.get(t.pattern)})}));
  return {partial: taken.filter((t) => t.notes), complete: taken.filter((t) => !t.notes), leftOut, everyDatabase, whole};
}

function newTablesText({everyDatabase, whole}, kind) {
  if (everyDatabase) return `New tables join the stream with all their columns, in every ${schemaWord(kind)}.`;
  if (whole.length > 0) return `New tables join the stream with all their columns, in ${whole.join(', ')}.`;
  return 'New tables do not join the stream.';
}

// selectionSummary lists the tables that are not simply copied first, so that those are on the first page.
function selectionSummary(stream, kind, found) {
  const selection = selectionOf(stream, kind, found);
  const all = [
    ...selection.partial.map((t) => [t, t.notes]),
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
