// A stream's page. Each of its tabs fills a card, and may return what to do at each poll.

function streamPage(main, id, tab = 'tables', place = '') {
  const tabs = {
    tables: ['Tables', tablesTab], events: ['Schema changes', eventsTab], files: ['Files', filesTab], letters: ['Dead letters', lettersTab],
    query: ['Query', queryTab], settings: ['Settings', settingsTab],
  };
  const [head, jobs, menu, body] = [h('div.stack'), h('div.stack'), h('nav', {'aria-label': 'The stream'}), h('section.card.stack', {hidden: true})];
  main.append(head, jobs, menu, body);
  const page = {id, place, verification: {results: []}};
  let update = null;
  page.refresh = poll(async () => {
    const s = (await overview()).streams.find((s) => s.id === id);
    if (!s || !Object.hasOwn(tabs, tab)) return show(main, h('div.card', notFound()));
    Object.assign(page, {name: s.name, summary: s, runs: ['running', 'retrying'].includes(s.status.state)});
    keepSettingNames = s.fixed;
    document.title = s.display_name + ' · Millrace';
    show(head, streamHead(page, s), tab === 'tables' && s.status.state !== 'not started' && streamFigures(s));
    show(menu, Object.entries(tabs).map(([key, [title]]) => h('a', {href: streamLink(id, key), 'aria-current': key === tab && 'page'},
      title, key === 'letters' && s.status.dead_letters > 0 && [' ', h('span.badge.tone-bad', count(s.status.dead_letters))])));
    body.hidden = false;
    const isOpen = !['not started', 'starting', 'draining'].includes(s.status.state) && (s.status.state !== 'failed' || tableCount(s) > 0);
    if (!update && !isOpen && tab !== 'settings') return show(body, empty('Nothing to show yet', 'Its tables, files and replica appear here once the stream runs.'));
    if (!update) {
      body.replaceChildren();
      update = tabs[tab][1](body, page) ?? (() => {});
    }
    if (isOpen && s.warehouse) await followVerification(page, jobs);
    await update();
  });
}

function streamHead(page, s) {
  const {state} = s.status;
  const turn = (text, classes, to) => button(text, 'changes.' + classes, async () => {
    await operate('PATCH', s.name + '?updateMask=state', {state: to});
    toast(to === 'PAUSED' ? 'The stream is paused.' : 'The stream is starting.');
    await page.refresh();
  });
  return [
    h('div.row.apart',
      h('div', h('div.row', h('h1', s.display_name), badge(state)), h('p.path', [s.source, s.files, s.warehouse].filter(Boolean).join('  →  '))),
      h('div.row',
        state === 'not started' ? turn('Start', 'primary', 'RUNNING') : state === 'paused' ? turn('Resume', 'primary', 'RUNNING') : turn('Pause', '', 'PAUSED'),
        state === 'failed' && turn('Try now', 'primary', 'RUNNING'),
        s.warehouse && s.source && button('Verify all', 'changes', () => startVerify(page, [], false), {disabled: !page.runs}),
        !s.fixed && button('Delete', 'danger.changes', () => deleteDialog(s)))),
    s.status.trouble.map((text) => notice(text)),
    s.tables.stopped && notice(`${plural(s.tables.stopped, 'stopped backfill')}: the replica of such a table is missing or out of date. Fix: press “Backfill” for the table`),
    s.status.waiting.map((text) => notice('Waiting: ' + text, 'warn')),
  ];
}

function streamFigures(s) {
  const {log_expires_at: expires, log_retained_bytes: retained} = s.status;
  return [
    h('div.tiles',
      tile(s.warehouse ? 'Replica lag' : 'Capture lag', duration(s.warehouse ? s.status.lag_seconds : s.status.capture_lag_seconds)),
      tile('Rows a second', compact(rateOf(s))),
      tile('Tables streaming', `${count(s.tables.streaming ?? 0)} of ${count(tableCount(s))}`, s.tables.failing > 0),
      tile('Tables with drift', count(s.drifted), s.drifted > 0),
      retained != null ? tile('Log retained', bytes(retained), retained > 10e9)
        : tile('Log retention left', duration(expires ? Math.max(0, (Date.parse(expires) - Date.now()) / 1000) : null))),
    h('div.pair',
      chart('Lag', [{name: 'replica', points: lagPoints(s)}, {name: 'capture', points: lagPoints(s, 'capture_lag_seconds')}], duration),
      chart('Rows a second', [{name: 'captured', points: ratePoints(s)}], compact)),
  ];
}

function eventsTab(body, page) {
  const words = {
    'schema': 'Columns read', 'started': 'Followed with no backfill', 'truncated': 'Created or emptied', 'removed': 'Partition removed', 'altered': 'Altered, with the same columns',
    'backfill-begun': 'Backfill began', 'backfill-done': 'Backfill done', 'dropped': 'Dropped', 'excluded': 'Excluded',
  };
  let events = [];
  const draw = () => show(body, !events.length ? empty('No changes yet', 'Schema changes and backfills are listed here as they happen.') : [
    table(['When', 'Table', 'What changed', 'Cause'], pages.slice(events).map((e) => ({
      cells: [ago(e.time), nameOf(e), e.changes?.map((text) => h('div', text)) ?? words[e.kind] ?? e.kind, e.reason && h('small.muted', e.reason)],
    }))),
    pages.controls(events),
  ]);
  const pages = pager(draw);
  return async () => {
    events = (await get(page.name + '/history')).events.reverse();
    draw();
  };
}
