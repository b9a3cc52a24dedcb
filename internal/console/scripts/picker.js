// The wizard's list of databases, tables and columns to tick.

// picker draws the choices in an element. It calls changed after the user has edited them.
function picker(element, profile, choices, changed) {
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
    const found = await discover(profile, {mysqlRdbms: {mysqlDatabases: [{database: d.name, mysqlTables: [{table: t.name}]}]}});
    // If the user has gone on meanwhile, the request is made and would lack this choice.
    if (!rows.checkVisibility()) return;
    columnDialog(`Columns of ${d.name}.${t.name}`, found[0]?.mysqlTables?.[0]?.mysqlColumns ?? [], t.without, (without) => {
      t.without = without;
      edited();
    });
  };

  const tableRow = (d, t) => ({
    key: d.name + '\0' + t.name, classes: 'inner',
    cells: [
      checkbox(t.name, t.ticked, false, (ticked) => { t.ticked = ticked; }),
      h('span.muted', t.without.length > 0 && 'Without ' + t.without.join(', ')),
      button('Columns', 'small', () => chooseColumns(d, t), {'aria-label': `Columns of ${d.name}.${t.name}`, disabled: !t.ticked}),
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
function columnDialog(title, columns, without, apply) {
  const missing = without.filter((name) => !columns.some((c) => c.column === name)).map((column) => ({column, dataType: 'Not on the source now'}));
  const row = (c) => {
    const checked = !without.includes(c.column);
    return {cells: [choice(c.column, {type: 'checkbox', value: c.column, checked, disabled: checked && c.primaryKey}), c.dataType + (c.primaryKey ? ', key' : '')]};
  };
  dialog(title, [h('p.muted', 'One that is not ticked reaches no file.'), table(['Column', 'Type'], [...columns, ...missing].map(row))], 'Apply',
    (form) => apply([...form.querySelectorAll('input:not(:checked)')].map((box) => box.value)));
}
