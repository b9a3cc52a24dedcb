// The tab with a stream's tables, and comparisons with the source.

function tablesTab(body, page) {
  let tables = [];
  const worry = (t) => Boolean(t.trouble || t.drift || t.alarm || t.dead_letters);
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
  body.append(h('div.row', filter, only), rows);
  return async () => {
    ({tables} = await get(page.name + '/status'));
    draw();
  };
}

function tableRow(page, t) {
  const b = t.backfill;
  const act = (text, classes, work, disabled) => button(text, 'small.' + classes, work, {'aria-label': `${text} ${nameOf(t)}`, disabled});
  const job = async (verb) => {
    await send('POST', `${page.name}/objects/${objectID(t)}:${verb}BackfillJob`, {});
    await page.refresh();
  };
  const backfill = () => dialog(`Backfill ${nameOf(t)}?`, h('p', 'The whole table is read from the source again. Readers keep the present replica until the new one is whole.'),
    'Start the backfill', () => job('start'));
  return {
    key: objectID(t),
    cells: [
      [h('b', nameOf(t)), [t.trouble, t.alarm].filter(Boolean).map((text) => h('small.bad', text)), t.dead_letters && h('small', h('a', {href: streamLink(page.id, 'letters')}, plural(t.dead_letters, 'dead letter')))],
      [badge(t.state), t.state === 'backfilling'
        ? h('small.muted', h('progress', {max: Math.max(1, b.rows, b.estimated_rows), value: b.rows, 'aria-label': 'Backfill'}), ` ${compact(b.rows)} of about ${compact(Math.max(b.rows, b.estimated_rows))}`)
        : (b || t.unlogged) && h('small.muted', t.unlogged ?? b.reason),
      b?.waits_for && h('small.muted', 'Waits for ' + b.waits_for), t.lag_seconds != null && h('small.muted', duration(t.lag_seconds) + ' behind')],
      count(t.changes),
      t.merged_at ? ago(t.merged_at) : '–',
      t.drift ? [badge('differs'), h('small.bad', t.drift)] : t.verified_at ? h('span.good', '✓ ', ago(t.verified_at)) : h('span.muted', 'not yet'),
      t.state !== 'excluded' && page.summary.source && [
        t.replica && (t.drift ? act('Repair', 'primary', () => page.verify([t], true), !page.runs) : act('Verify', '', () => page.verify([t], false), !page.runs)),
        t.state === 'backfilling' || t.state === 'waiting' ? act('Stop backfill', '', () => job('stop')) : act('Backfill', '', backfill),
      ],
    ],
  };
}

// verify compares some tables, or all, and tells of it in a place. It ends if the page is left.
async function verify(page, place, tables, repair) {
  const cancel = new AbortController();
  const card = (title, action, ...content) => show(place, h('section.card.stack', {'data-key': action.textContent}, h('div.row.apart', h('h2', {role: 'status'}, title), action), content));
  const working = (p) => card(repair ? 'Repairing' : 'Comparing with the source', button('Cancel', 'small', () => cancel.abort()),
    h('div.row', h('progress', p ? {max: Math.max(1, p.rows, p.estimate), value: p.rows} : {}), p && h('span.muted', `${nameOf(p.table)}: ${plural(p.rows, 'row')}`)));
  working();
  place.scrollIntoView({block: 'nearest'});
  let last = {};
  try {
    const response = await request('POST', page.name + ':verify', {include: tables.map(pattern), repair}, AbortSignal.any([cancel.signal, leaving.signal]));
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let part, rest = ''; !(part = await reader.read()).done;) {
      const lines = (rest + part.value).split('\n');
      rest = lines.pop();
      if (lines.length) last = JSON.parse(lines.at(-1));
      if (last.progress) working(last.progress);
    }
    if (!last.results) throw new Error(last.error ?? 'The comparison was broken off.');
  } catch (error) {
    show(place);
    throw error;
  }
  const differing = last.results.filter((r) => r.verdict === 'differs');
  const unequal = last.results.filter((r) => r.verdict !== 'equal');
  const sound = last.results.filter((r) => r.verdict === 'equal' || r.verdict === 'repaired');
  card(`${count(sound.length)} of ${plural(last.results.length, 'table')} proved equal, in ${plural(sound.reduce((sum, r) => sum + r.rows, 0), 'row')}`,
    h('div.row', differing.length > 0 && button('Repair ' + plural(differing.length, 'table'), 'small.primary', () => page.verify(differing, true)), button('Close', 'small', () => show(place))),
    unequal.length > 0 && table(['Table', 'Verdict', '>Drifted rows', 'Found'], unequal.slice(0, 50).map((r) => ({
      cells: [h('b', nameOf(r)), badge(r.verdict), count(r.drifted_rows), [r.note, (r.differences ?? []).map((d) => h('pre', difference(d)))]],
    }))));
  await page.refresh();
}

function difference(d) {
  const spell = (value) => value === null ? 'NULL' : JSON.stringify(value);
  const found = d.columns?.map((c) => `${c.column} is ${spell(c.source)} in the source and ${spell(c.replica)} in the replica`).join('; ');
  return `${d.key.map((f) => `${f.column} = ${spell(f.value)}`).join(', ')}: ${found ?? `${d.in_source} in the source and ${d.in_replica} in the replica`}`;
}
