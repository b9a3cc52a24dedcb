// Verify and repair. They are jobs of the daemon, so they go on when the page is left, and the daemon keeps each table's last result.

async function startVerify(page, tables, repair) {
  await send('POST', page.name + ':startVerify', {include: tables.map(pattern), repair});
  page.verification.jobs ??= [];
  await page.refresh();
}

// followVerification shows the jobs that run, and tells when they have ended.
async function followVerification(page, place) {
  const wasRunning = page.verification.jobs;
  page.verification = await get(page.name + '/verification');
  const {jobs, failure} = page.verification;
  if (wasRunning && !jobs && !failure) toast('Verification is finished. The tab “Tables” has the results.');
  if (!jobs) return show(place, failure && notice('The last verification did not finish: ' + failure, 'warn'));
  const [{repair, progress: p}, ...queued] = jobs;
  const cancel = async () => {
    await send('POST', page.name + ':cancelVerify');
    await page.refresh();
  };
  show(place, h('section.card.stack',
    h('div.row.apart', h('h2', {role: 'status'}, repair ? 'Repairing' : 'Comparing with the source'), button('Cancel', 'small.changes', cancel, {'aria-label': 'Cancel verification'})),
    h('div.row', h('progress', p ? {max: Math.max(1, p.rows, p.estimate), value: p.rows} : {}),
      h('span.muted', p ? `${nameOf(p.table)}: ${plural(p.rows, 'row')}` : 'Waiting for the replica to catch up', queued.length > 0 && `. ${count(queued.length)} more will follow`))));
}

// verdictList returns a function that draws the last results of a stream's tables.
function verdictList(page, place) {
  let tables = [];
  const draw = () => {
    const current = new Map(tables.filter((t) => t.state !== 'excluded').map((t) => [objectID(t), t]));
    const results = page.verification.results.filter((r) => current.has(objectID(r))).map((r) =>
      r.verdict === 'differs' && !current.get(objectID(r)).drift ? {...r, verdict: 'unchecked', note: 'It differed, and has been backfilled since.', differences: [], drifted_rows: 0} : r);
    const differing = results.filter((r) => r.verdict === 'differs');
    const unequal = [...differing, ...results.filter((r) => r.verdict !== 'equal' && r.verdict !== 'differs')];
    const sound = results.filter((r) => r.verdict === 'equal' || r.verdict === 'repaired');
    show(place, results.length > 0 && [
      h('div.row.apart',
        h('h2', `${count(sound.length)} of ${plural(current.size, 'table')} proved equal, in ${plural(sound.reduce((sum, r) => sum + r.rows, 0), 'row')}`),
        differing.length > 0 && button('Repair ' + plural(differing.length, 'table'), 'small.primary.changes', () => startVerify(page, differing, true), {disabled: !page.runs})),
      unequal.length > 0 && table(['Table', 'Last result', 'When', '>Drifted rows', 'Found'], pages.slice(unequal).map((r) => ({
        key: objectID(r), cells: [h('b', nameOf(r)), badge(r.verdict), ago(r.at), count(r.drifted_rows),
          [r.note, r.verdict === 'repaired' && h('div.muted', 'Before the repair:'), h('div.found', (r.differences ?? []).map((d) => h('pre', difference(d))))]],
      }))),
      pages.controls(unequal),
    ]);
  };
  const pages = pager(draw, 10);
  return (now) => {
    tables = now;
    draw();
  };
}

function difference(d) {
  const spell = (value) => value === null ? 'NULL' : JSON.stringify(value);
  const copies = d.in_replica === 0 ? 'missing from the replica' : d.in_source === 0 ? 'not in the source' : `${d.in_source} in the source and ${d.in_replica} in the replica`;
  const found = d.columns?.map((c) => `${c.column} is ${spell(c.source)} in the source and ${spell(c.replica)} in the replica`).join('; ');
  return `${d.key.map((f) => `${f.column} = ${spell(f.value)}`).join(', ')}: ${found ?? copies}`;
}
