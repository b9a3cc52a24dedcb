// What the user has ticked in the wizard, and the request that it comes to.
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
        d.tables.set(name, {name, ticked: d.whole, without: []});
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
const hasVanished = (t) => !t.listed && (t.without.length > 0 || !t.ticked);

// isHeldBack is true for a table that is left out in either scope, until the user ticks it.
const isHeldBack = (t) => t.suspect && !t.ticked;

const listedIn = (byName) => [...byName.values()].filter((item) => item.listed).sort((a, b) => a.name < b.name ? -1 : 1);

// exclusions names what must be left out of a database whose tables are otherwise all taken.
function exclusions(d, isTaken) {
  const mysqlTables = [];
  for (const t of d.tables.values()) {
    // The daemon refuses a rule for a column that it cannot find. So a table that has vanished is left out whole, in case it returns.
    if (!isTaken(t) || !t.listed && t.without.length > 0) mysqlTables.push({table: t.name});
    else if (t.without.length > 0) mysqlTables.push(columnExclusion(t));
  }
  return {database: d.name, mysqlTables};
}

const columnExclusion = (t) => ({table: t.name, mysqlColumns: t.without.map((column) => ({column}))});

// objectsOf gives a source's includeObjects and excludeObjects. The scope 'all' takes unticked tables too, but no column that was left out.
function objectsOf(choices, scope) {
  const excluding = (databases) => ({mysqlDatabases: databases.filter((d) => d.mysqlTables.length > 0)});
  if (scope === 'all') return {excludeObjects: excluding([...choices.databases.values()].map((d) => exclusions(d, (t) => !isHeldBack(t))))};

  const included = [];
  const excluded = [];
  for (const d of listedIn(choices.databases)) {
    const ticked = listedIn(d.tables).filter((t) => t.ticked);
    if (d.whole) {
      included.push({database: d.name});
      excluded.push(exclusions(d, (t) => t.ticked));
    } else if (ticked.length > 0) {
      included.push({database: d.name, mysqlTables: ticked.map((t) => ({table: t.name}))});
      excluded.push({database: d.name, mysqlTables: ticked.filter((t) => t.without.length > 0).map(columnExclusion)});
    }
  }
  if (included.length === 0) throw new Error('Choose at least one table.');
  return {includeObjects: {mysqlDatabases: included}, excludeObjects: excluding(excluded)};
}
