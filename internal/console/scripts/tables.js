// The tab with a stream's tables.

function tablesTab(body, page) {
  let tables = [];
  const worry = (t) => Boolean(t.trouble || t.drift || t.alarm || t.dead_letters || t.state === 'stopped');
  const draw = () => {
    const text = filter.value.trim().toLowerCase();
    const found = tables.filter((t) => nameOf(t).toLowerCase().includes(text) && (!only.value || (only.value === 'worry' ? worry(t) : t.state === only.value)));
    found.sort((a, b) => worry(b) - worry(a));
    show(rows, !found.length ? empty('No tables', tables.length ? 'None matches the filter.' : 'The source has none that this stream includes.') : [
      table(['Table', 'State', '>Changes', 'Last merged', 'Proved equal', '>'], pages.slice(found).map((t) => tableRow(page, t))),
      pages.controls(found),
    ]);
  };
  const pages = pager(draw);
  const filter = h('input', {type: 'search', placeholder: 'Filter tables', 'aria-label': 'Filter tables', oninput: pages.reset});
  const states = ['streaming', 'copied', 'backfilling', 'waiting', 'merging', 'paused', 'offline', 'stopped', 'failing', 'excluded'].map((state) => [state, state]);
  const only = h('select', {'aria-label': 'State', onchange: pages.reset}, options([['', 'Any state'], ['worry', 'Need attention'], ...states]));
  const rows = h('div.stack');
  const verdicts = h('div.stack');
  const drawVerdicts = verdictList(page, verdicts);
  body.append(verdicts, h('div.row', filter, only), rows);
  return async () => {
    ({tables} = await get(page.name + '/status'));
    drawVerdicts(tables);
    draw();
  };
}

function tableRow(page, t) {
  const b = t.backfill;
  const act = (text, classes, work, disabled) => button(text, 'small.changes.' + classes, work, {'aria-label': `${text} ${nameOf(t)}`, disabled});
  const job = async (verb) => {
    await send('POST', `${page.name}/objects/${objectID(t)}:${verb}BackfillJob`, {});
    toast(`The backfill of ${nameOf(t)} ${verb === 'stop' ? 'is stopped' : page.runs ? 'is requested' : 'will begin once the stream runs'}.`);
    await page.refresh();
  };
  const backfill = () => dialog(`Backfill ${nameOf(t)}?`, h('p', 'The whole table is read from the source again. Readers keep the present replica until the new one is whole.'),
    'Start the backfill', () => job('start'));
  return {
    key: objectID(t),
    cells: [
      [button(nameOf(t), 'link.strong', () => shapeDialog(page, t), {title: 'Show its columns'}),
        [t.trouble, t.alarm].filter(Boolean).map((text) => h('small.bad', inConsoleWords(text))),
        t.dead_letters && h('small', h('a', {href: streamLink(page.id, 'letters')}, plural(t.dead_letters, 'dead letter')))],
      [badge(t.state), t.state === 'backfilling'
        ? h('small.muted', h('progress', {max: Math.max(1, b.rows, b.estimated_rows), value: b.rows, 'aria-label': 'Backfill'}), ` ${compact(b.rows)} of about ${compact(Math.max(b.rows, b.estimated_rows))}`)
        : (b || t.unlogged) && h('small.muted', t.unlogged ?? b.reason),
      b?.waits_for && h('small.muted', 'Waits for ' + b.waits_for), t.lag_seconds != null && h('small.muted', duration(t.lag_seconds) + ' behind')],
      count(t.changes),
      t.merged_at ? ago(t.merged_at) : '–',
      t.drift ? [badge('differs'), h('small.bad', t.drift)] : t.verified_at ? h('span.good', '✓ ', ago(t.verified_at)) : h('span.muted', 'not yet'),
      t.state !== 'excluded' && page.summary.source && [
        t.replica && (t.drift ? act('Repair', 'primary', () => startVerify(page, [t], true), !page.runs) : act('Verify', '', () => startVerify(page, [t], false), !page.runs)),
        t.state === 'backfilling' || t.state === 'waiting' ? act('Stop backfill', '', () => job('stop')) : act('Backfill', '', backfill),
      ],
    ],
  };
}

async function shapeDialog(page, t) {
  const {columns, mode, filters} = await get(page.name + '/columns', {schema: t.schema, table: t.table});
  dialog(nameOf(t), [
    h('p', `Mode: ${mode}. `, filters ? `Rows where ${filters.join(' and ')}.` : 'All rows.', t.replica && ` Its replica is ${nameOf(t.replica)}.`),
    table(['Column', 'Type', 'In the replica'], columns.map((c) => ({cells: [h('b', c.name), c.type + (c.key ? ', key' : ''), c.treatment]}))),
  ]);
}
