// The tab with a stream's files: the latest ones, its folders, and the changes in one file.

function filesTab(body, page) {
  if (page.place) return browseFiles(body, page);
  const [list, search] = [h('div.stack'), h('div.stack')];
  const chooser = h('input', {type: 'search', list: 'table-names', placeholder: 'All tables', 'aria-label': 'Table'});
  const suggestions = h('datalist', {id: 'table-names'});
  body.append(h('div.row.apart', h('div.row', chooser, suggestions, h('span.muted', 'Choose a table to find a row’s changes.')), fileLink(page, 'Browse folders', '/')), search, list);

  let tables = [];
  chooser.addEventListener('input', () => {
    const text = chooser.value.trim();
    const chosen = tables.find((t) => nameOf(t) === text);
    show(suggestions, tables.map(nameOf).filter((name) => name.includes(text)).slice(0, 50).map((value) => h('option', {value})));
    if (!chosen && text) return;
    search.replaceChildren(...chosen ? [rowSearch(page, chosen)] : []);
    list.replaceChildren(recentFiles(page, chosen));
  });
  get(page.name + '/status').then((status) => {
    ({tables} = status);
    chooser.dispatchEvent(new Event('input'));
  }, (error) => show(list, notice(error.message)));
}

const fileLink = (page, text, place) => h('a', {href: streamLink(page.id, 'files', place)}, text);

const utc = (time) => h('time', {datetime: time}, time.slice(0, 19).replace('T', ' '));

// recentFiles lists those of a table, or of all, the newest first.
function recentFiles(page, of) {
  const place = h('div.stack', working('Reading'));
  const files = [];
  let next = '';
  const row = (f) => ({
    cells: [utc(f.time), nameOf(f), f.backfill ? 'Backfill' : 'Changes', count(f.rows), bytes(f.size),
      f.path ? h('a', {href: streamLink(page.id, 'files', f.path), title: f.path}, 'Open') : h('span.muted', 'Partial rows')],
  });
  const draw = () => show(place,
    files.length === 0 ? empty('No files', 'Every few seconds, capture adds a file for each table that has changed.')
      : [table(['Written (UTC)', 'Table', 'Holds', '>Rows', '>Size', '>'], pages.slice(files).map(row)), pages.controls(files)],
    next && h('div.row', button('Load older files', 'small', load)));
  const pages = pager(draw);
  const load = async () => {
    for (const before = files.length; files.length === before && next !== undefined && (place.isConnected || !next);) {
      const reply = await get(page.name + '/recentFiles', {schema: of?.schema ?? '', table: of?.table ?? '', pageToken: next});
      files.push(...reply.files);
      next = reply.nextPageToken;
    }
    draw();
  };
  load().catch((error) => show(place, notice(error.message)));
  return place;
}

// changeGrid shows records. Those that a search has found link to their files.
function changeGrid(page, records) {
  const columns = [...new Set(records.flatMap((r) => r.columns ?? []))];
  const change = (r) => r.backfill ? 'backfill' : r.change_type;
  return grid(['Time', 'Change', ...columns], records.map((r) => [
    r.source_timestamp, r.path ? fileLink(page, change(r), r.path) : change(r), ...columns.map((name) => r.values?.[r.columns.indexOf(name)] ?? null),
  ]));
}

// browseFiles shows a folder, whose place ends with a slash, or a file.
function browseFiles(body, page) {
  const place = page.place.replace(/^\//, '');
  const steps = place.match(/[^/]+\/?/g) ?? [];
  const isFile = !page.place.endsWith('/');
  const content = h('div.stack');
  body.append(h('p.path', fileLink(page, 'All folders', '/'), steps.map((step, i) => [' / ', fileLink(page, step.replace('/', ''), steps.slice(0, i + 1).join(''))])), content);

  // tokens lead to the page that is shown.
  const load = async (tokens) => {
    const pageToken = tokens.at(-1) ?? '';
    const reply = await (isFile ? get(page.name + '/records', {file: place, pageToken}) : get(page.name + '/files', {folder: place, pageToken, pageSize: 100}));
    show(content, isFile ? records(reply.records) : folder(reply.names), (pageToken || reply.nextPageToken) && h('div.row',
      button('Previous', 'small', () => load(tokens.slice(0, -1)), {disabled: !pageToken}),
      button('Next', 'small', () => load([...tokens, reply.nextPageToken]), {disabled: !reply.nextPageToken})));
  };
  const folder = (names) => !names?.length ? empty('No files', 'This folder is empty.')
    : table(['Name', 'Kind'], names.map((name) => ({key: name, cells: [fileLink(page, name, place + name), h('span.muted', name.endsWith('/') ? 'Folder' : 'File')]})));
  const records = (all) => all.length ? changeGrid(page, all) : empty('No changes', 'This file has none.');
  load([]).catch((error) => show(content, notice(error.message)));
}
