// The tab that queries the embedded replica.

const queryTexts = new Map();

const quotedName = (t) => [t.schema, t.table].map((part) => `"${part.replaceAll('"', '""')}"`).join('.');

function queryTab(body, page) {
  if (page.summary.warehouse !== 'DuckDB') return show(body, empty('No embedded replica', 'Only a stream that merges into DuckDB can be queried here.'));
  const result = h('div.stack');
  let running = null;

  // ask runs the editor's query, and shows what use makes of the response. The daemon ends a query whose request is aborted.
  const ask = async (format, use) => {
    running?.abort();
    const own = running = new AbortController();
    const began = Date.now();
    const seconds = () => (Date.now() - began) / 1000;
    const tick = () => own === running && show(result, h('div.row', working(`Running for ${Math.floor(seconds())} s`), button('Cancel', 'small', () => own.abort())));
    const timer = setInterval(tick, 1000);
    tick();
    let outcome;
    try {
      outcome = await use(await request('POST', page.name + ':query', {sql: editor.value, format}, AbortSignal.any([own.signal, leaving.signal])), seconds);
    } catch (error) {
      outcome = error.name === 'AbortError' ? notice('The query was cancelled.', 'warn') : h('div.alert.tone-bad', {role: 'alert'}, h('pre', inConsoleWords(error.message)));
    }
    clearInterval(timer);
    if (own === running) result.replaceChildren(h('div.stack', {'data-key': 'outcome'}, outcome));
  };
  const query = () => ask('grid', async (response, seconds) => {
    const {columns, rows, more} = await response.json();
    const counted = more ? `The first ${plural(rows.length, 'row')}. Download the result for all of them.` : `${plural(rows.length, 'row')}, in ${duration(seconds())}`;
    return [h('p.muted', {role: 'status'}, counted), grid(columns, rows)];
  });
  const download = button('Download CSV', '', () => ask('csv', async (response) => {
    const file = await response.blob();
    const href = URL.createObjectURL(file);
    h('a', {href, download: page.id + '.csv'}).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
    return notice(`Downloaded ${page.id}.csv, ${bytes(file.size)}.`, 'good');
  }));
  const editor = h('textarea', {
    rows: 5, 'aria-label': 'SQL', spellcheck: 'false', oninput: () => queryTexts.set(page.name, editor.value),
    onkeydown(event) { if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) query(); },
  }, queryTexts.get(page.name) ?? 'SHOW TABLES');

  const tables = replicaList((t) => {
    editor.value = `SELECT * FROM ${quotedName(t)} LIMIT 100`;
    queryTexts.set(page.name, editor.value);
    query();
  });
  body.append(h('div.query', tables.element, h('div.stack', editor,
    h('div.row', button('Run', 'primary', query), download, h('span.muted', "Ctrl+Enter runs it. One statement that only reads, in DuckDB's dialect and in UTC.")), result)));
  return async () => tables.set((await get(page.name + '/status')).tables.map((t) => t.replica).filter(Boolean));
}

// replicaList is the tables to pick from. Combined tables share a name.
function replicaList(pick) {
  let replicas = [];
  const draw = () => {
    const found = replicas.filter((t) => nameOf(t).toLowerCase().includes(filter.value.trim().toLowerCase()));
    show(names, pages.slice(found).map((t) => button(nameOf(t), 'link', () => pick(t))), found.length === 0 && h('span.muted', 'No tables'), pages.controls(found));
  };
  const pages = pager(draw, 20);
  const filter = h('input', {type: 'search', placeholder: 'Filter tables', 'aria-label': 'Filter tables', oninput: pages.reset});
  const names = h('div.names');
  return {
    element: h('div.stack', filter, names),
    set(all) {
      replicas = [...new Map(all.map((t) => [quotedName(t), t])).values()];
      draw();
    },
  };
}
