// The list of databases, tables and columns to tick, in the wizard and in a stream's settings.

const scopeRadios = (chosen) => radios('Tables', 'scope', [
  ['all', 'All', 'Also those that are created later.'], ['some', 'Those that I choose', 'Pick tables, leave out columns, filter rows or keep history.'],
], chosen);

// tableNotes says in what way a table is not simply copied.
const tableNotes = (t) => [t.without.length > 0 && 'Without ' + t.without.join(', '), t.filter && 'Rows where ' + t.filter, t.mode && 'Mode: ' + t.mode].filter(Boolean).join('. ');

// picker draws the choices in an element. It calls changed after the user has edited them.
function picker(element, source, choices, changed) {
  const databases = listedIn(choices.databases).map((d) => ({d, tables: listedIn(d.tables)}));
  const filterText = () => filter.value.trim().toLowerCase();
  const matching = ({d, tables}) => tables.filter((t) => `${d.name}.${t.name}`.toLowerCase().includes(filterText()));
  const edited = () => {
    choices.edited = true;
    draw();
    changed();
  };

  // With a filter typed, only the tables that match change. Whether new ones join stays as it is.
  const tickDatabase = (entry, ticked) => {
    matching(entry).forEach((t) => { t.ticked = ticked; });
    if (filterText()) return;
    entry.d.whole = ticked;
    // A table that has vanished must not come back ticked.
    if (!ticked) entry.d.tables.forEach((t) => { t.ticked = false; });
  };
  const checkbox = (text, checked, indeterminate, change) => choice(text, {
    type: 'checkbox', checked, indeterminate,
    onchange(event) {
      change(event.target.checked);
      edited();
    },
  });
  const chooseColumns = async (d, t) => {
    const found = await discover(source, {mysqlRdbms: {mysqlDatabases: [{database: d.name, mysqlTables: [{table: t.name}]}]}});
    // If the user has gone on meanwhile, the request is made and would lack this choice.
    if (!rows.checkVisibility()) return;
    columnDialog(`${d.name}.${t.name}`, found[0]?.mysqlTables?.[0]?.mysqlColumns ?? [], t, (chosen) => {
      Object.assign(t, chosen);
      edited();
    });
  };

  const tableRow = (d, t) => ({
    key: d.name + '\0' + t.name, classes: 'inner',
    cells: [
      checkbox(t.name, t.ticked, false, (ticked) => { t.ticked = ticked; }),
      tableNotes(t) && h('span.muted', tableNotes(t)),
      button('Columns, filter and mode', 'small', () => chooseColumns(d, t), {'aria-label': `Columns, filter and mode of ${d.name}.${t.name}`, disabled: !t.ticked}),
    ],
  });
  const databaseRow = (entry) => {
    const {d, tables} = entry;
    const shown = matching(entry);
    const checked = filterText() ? shown.every((t) => t.ticked) : d.whole;
    const taken = tables.filter((t) => t.ticked).length;
    return {
      key: d.name,
      cells: [
        checkbox(d.name, checked, !checked && shown.some((t) => t.ticked), (ticked) => tickDatabase(entry, ticked)),
        h('span.muted', `${count(taken)} of ${plural(tables.length, 'table')}${d.whole ? ', and new ones' : ''}`), '',
      ],
    };
  };
  const draw = () => {
    // Rows are made only for the page that is shown.
    const makers = databases.flatMap((entry) => {
      const shown = matching(entry);
      return shown.length > 0 ? [() => databaseRow(entry), ...shown.map((t) => () => tableRow(entry.d, t))] : [];
    });
    if (makers.length === 0) return show(rows, empty('No tables', 'The account sees none that match.'));
    show(rows, table(['Name', 'Taken', '>'], pages.slice(makers).map((make) => make())), pages.controls(makers));
  };

  const pages = pager(draw, 25);
  const filter = h('input', {
    type: 'search', placeholder: 'Filter tables', 'aria-label': 'Filter tables', oninput: pages.reset, onkeydown: (event) => event.key !== 'Enter',
  });
  const rows = h('div.stack');
  const selectButton = (text, ticked) => button(text, 'small', () => {
    databases.forEach((entry) => tickDatabase(entry, ticked));
    edited();
  });
  element.replaceChildren(h('div.row', filter, selectButton('Select all', true), selectButton('Select none', false)), rows);
  draw();
}

// columnDialog also lists the columns that were left out and that the source no longer shows. Only a tick takes one off that list.
function columnDialog(name, columns, {without, filter, mode}, apply) {
  const missing = without.filter((name) => !columns.some((c) => c.column === name)).map((column) => ({column, dataType: 'Not on the source now'}));
  const row = (c) => {
    const checked = !without.includes(c.column);
    return {cells: [choice(c.column, {type: 'checkbox', value: c.column, checked, disabled: checked && c.primaryKey}), c.dataType + (c.primaryKey ? ', key' : '')]};
  };
  dialog(name, [
    h('p.muted', 'A column that is not ticked is not captured.'), table(['Column', 'Type'], [...columns, ...missing].map(row)),
    field('Row filter', 'filter', {value: filter, placeholder: 'All rows'}, "A SQL condition, such as tenant_id = 7 AND status <> 'test'."),
    select('Mode', 'mode', modes, mode),
  ], 'Apply', (form) => {
    const chosen = {filter: form.elements.filter.value.trim().replace(/;+$/, ''), mode: form.elements.mode.value};
    if ((chosen.filter || chosen.mode) && /[=;'"`]/.test(name)) throw new Error('A table whose name has =, ; or a quote cannot be given a filter or a mode here.');
    if (rulesIn(chosen.filter + ';x').length > 2) throw new Error('A row filter is one condition, with no semicolon.');
    apply({...chosen, without: [...form.querySelectorAll('[type=checkbox]:not(:checked)')].map((box) => box.value)});
  });
}
