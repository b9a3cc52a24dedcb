// What the user has ticked in the list of tables, and the request that it comes to.
//
// Choices are kept by name for as long as the wizard is open. A new list of tables adds to them and removes none,
// so a column that was left out stays out until the user ticks it again.

// A database is whole if it takes new tables too. Listed is false for what the source's latest list lacks.
const newChoices = () => ({databases: new Map(), edited: false});

// updateChoices takes the source's latest list. Once the user has made a choice, a new database is not ticked.
function updateChoices(choices, found) {
  for (const d of choices.databases.values()) {
    d.listed = false;
    d.tables.forEach((t) => { t.listed = false; });
  }
  const added = [];
  for (const {database, mysqlTables} of found) {
    const d = choices.databases.get(database) ?? {name: database, whole: !choices.edited, tables: new Map()};
    d.listed = true;
    choices.databases.set(database, d);
    for (const {table: name} of mysqlTables) {
      if (!d.tables.has(name)) {
        d.tables.set(name, {name, ticked: d.whole, without: [], filter: '', mode: ''});
        added.push(d.tables.get(name));
      }
      d.tables.get(name).listed = true;
    }
  }
  // A new table may be a vanished one under another name, with the data that the user has left out.
  if (allTables(choices).some(hasVanished)) added.forEach((t) => Object.assign(t, {ticked: false, suspect: true}));
}

// allTables returns a copy of each table's choices, with its database's name.
const allTables = (choices) => [...choices.databases.values()].flatMap((d) => [...d.tables.values()].map((t) => ({...t, database: d.name})));

// hasVanished is true for a table that the source no longer lists, and of which the user has left out some or all.
const hasVanished = (t) => !t.listed && (isPartial(t) || !t.ticked);

const isPartial = (t) => t.without.length > 0 || t.filter !== '';

// isHeldBack is true for a table that is left out in either scope, until the user ticks it.
const isHeldBack = (t) => t.suspect && !t.ticked;

const listedIn = (byName) => [...byName.values()].filter((item) => item.listed).sort((a, b) => a.name < b.name ? -1 : 1);

// exclusions names the tables that must be left out of a database whose tables are otherwise all taken.
// The daemon refuses a rule for a table that it cannot find. So a partial table that has vanished is left out whole, in case it returns.
const exclusions = (d, isTaken) => ({
  database: d.name, mysqlTables: [...d.tables.values()].filter((t) => !isTaken(t) || !t.listed && isPartial(t)).map((t) => ({table: t.name})),
});

// columnExclusions has those of unticked tables too, so that their columns stay out if they are ticked again.
const columnExclusions = (d) => ({
  database: d.name, mysqlTables: listedIn(d.tables).filter((t) => t.without.length > 0).map((t) => ({table: t.name, mysqlColumns: t.without.map((column) => ({column}))})),
});

// objectsOf gives a source's includeObjects and excludeObjects. The scope 'all' takes unticked tables too, but no column that was left out.
function objectsOf(choices, scope) {
  const {unlisted = {included: [], excluded: []}} = choices;
  const excluding = (databases) => ({
    mysqlDatabases: [...[...databases, ...listedIn(choices.databases).map(columnExclusions)].filter((d) => d.mysqlTables.length > 0), ...unlisted.excluded],
  });
  if (scope === 'all') return {excludeObjects: excluding([...choices.databases.values()].map((d) => exclusions(d, (t) => !isHeldBack(t))))};

  const included = [...unlisted.included];
  const excluded = [];
  for (const d of listedIn(choices.databases)) {
    const ticked = listedIn(d.tables).filter((t) => t.ticked);
    if (d.whole) {
      included.push({database: d.name});
      excluded.push(exclusions(d, (t) => t.ticked));
    } else if (ticked.length > 0) {
      included.push({database: d.name, mysqlTables: ticked.map((t) => ({table: t.name}))});
    }
  }
  if (included.length === 0) throw new Error('Choose at least one table.');
  return {includeObjects: {mysqlDatabases: included}, excludeObjects: excluding(excluded)};
}

// canTick is false for objects that ticks cannot express: wildcards, and lists of the only columns to take.
function canTick({includeObjects, excludeObjects}) {
  const [included, excluded] = [includeObjects, excludeObjects].map((objects) => objects?.mysqlDatabases ?? []);
  const isWild = (d) => d.database === '*' || d.mysqlTables?.some((t) => t.table === '*' || t.mysqlColumns?.some((c) => c.column === '*'));
  return ![...included, ...excluded].some(isWild) && !included.some((d) => d.mysqlTables?.some((t) => t.mysqlColumns?.length));
}

// choicesOf is the way back from objectsOf. What names a table that the source does not list now is kept as it is:
// the rule for a table's old name is what keeps its columns private after a rename.
function choicesOf({includeObjects, excludeObjects}, found) {
  const takesAll = !includeObjects?.mysqlDatabases?.length;
  const choices = {...newChoices(), edited: !takesAll, unlisted: {included: [], excluded: []}};
  updateChoices(choices, found);
  const apply = (objects, ticked, unlisted) => {
    for (const {database, mysqlTables = []} of objects?.mysqlDatabases ?? []) {
      const d = choices.databases.get(database);
      if (mysqlTables.length === 0 && !d) {
        unlisted.push({database});
      } else if (mysqlTables.length === 0) {
        d.whole = ticked;
        d.tables.forEach((t) => { t.ticked = ticked; });
      }
      for (const rule of mysqlTables) {
        const t = d?.tables.get(rule.table);
        if (!t) unlisted.push({database, mysqlTables: [rule]});
        else if (rule.mysqlColumns?.length) t.without.push(...rule.mysqlColumns.map((c) => c.column));
        else t.ticked = ticked;
      }
    }
  };
  apply(includeObjects, true, choices.unlisted.included);
  apply(excludeObjects, false, choices.unlisted.excluded);
  return {choices, scope: takesAll && allTables(choices).every((t) => t.ticked) ? 'all' : 'some'};
}
