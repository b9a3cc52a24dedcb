// The form that finds a row's changes in a table's files.

function rowSearch(page, t) {
  const [fields, result] = [h('div.fields'), h('div.stack')];
  const submit = h('button.primary', 'Find its changes');
  let stop = new AbortController();

  // The daemon searches for about a second at a time, back from the latest file. This goes on until there is a page to read.
  const search = async (values, found) => {
    stop = new AbortController();
    const enough = found.records.length + 100;
    const draw = (running) => show(result,
      running ? h('div.row', working(`Searched ${plural(found.searched, 'row')}`), button('Stop', 'small', () => stop.abort()))
        : h('div.row', h('span.muted', {role: 'status'}, searchSummary(found)), found.next && button('Search older files', 'small', () => search(values, found))),
      found.records.length > 0 && changeGrid(page, found.records));
    try {
      do {
        draw(true);
        const body = {schema: t.schema, table: t.table, values, pageToken: found.next};
        const reply = await (await request('POST', page.name + ':findRow', body, leaving.signal)).json();
        found.records.push(...reply.records);
        found.searched += reply.searched_rows;
        found.skipped += reply.skipped_files;
        found.omitted += reply.omitted_records;
        found.next = reply.nextPageToken;
      } while (found.next && found.records.length < enough && !stop.signal.aborted && result.isConnected);
    } finally {
      draw(false);
    }
  };
  const onsubmit = (event) => {
    event.preventDefault();
    const values = Object.fromEntries([...fields.querySelectorAll('input')].filter((input) => input.value).map((input) => [input.dataset.column, input.value]));
    busy(submit, async () => {
      if (Object.keys(values).length === 0) throw new Error('Type the value of at least one column.');
      await search(values, {records: [], searched: 0, skipped: 0, omitted: 0});
    }, (error) => show(result, notice(error.message)));
  };
  get(page.name + '/columns', {schema: t.schema, table: t.table}).then(({columns}) => {
    const captured = columns.filter((c) => c.treatment !== 'left out');
    const key = captured.filter((c) => c.key);
    const hint = (c) => c.treatment === 'hashed' ? 'Its hash, as the replica has it' : c.type;
    show(fields, (key.length > 0 ? key : captured).map((c) => field(c.name, null, {'data-column': c.name}, hint(c))));
  }, (error) => show(result, notice(error.message)));
  return h('form.stack', {onsubmit}, h('h2', 'Find a row of ' + nameOf(t)), fields, h('div.row', submit), result);
}

const searchSummary = ({records, searched, skipped, omitted, next}) => [
  `${plural(records.length, 'change')} in ${next ? 'the latest ' : ''}${plural(searched, 'row')}, the newest first.`,
  omitted > 0 && `${count(omitted)} more are not shown.`,
  skipped > 0 && `${plural(skipped, 'file')} could not be searched: expired, damaged, or written before that column had its name.`,
].filter(Boolean).join(' ');
