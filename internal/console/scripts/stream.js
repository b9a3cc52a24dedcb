// A stream's page. Each of its tabs fills a card, and may return what to do at each poll.

function streamPage(main, id, tab = 'tables', place = '') {
  const tabs = {
    tables: ['Tables', tablesTab], events: ['Schema changes', eventsTab], files: ['Files', filesTab], letters: ['Dead letters', lettersTab], query: ['Query', queryTab],
  };
  const [head, verdict, menu, body] = [h('div.stack'), h('div.stack'), h('nav', {'aria-label': 'The stream'}), h('section.card.stack', {hidden: true})];
  main.append(head, verdict, menu, body);
  const page = {id, place, verify: (tables, repair) => verify(page, verdict, tables, repair)};
  let update = null;
  page.refresh = poll(async () => {
    const s = (await overview()).streams.find((s) => s.id === id);
    if (!s || !Object.hasOwn(tabs, tab)) return show(main, h('div.card', notFound()));
    Object.assign(page, {name: s.name, summary: s, runs: ['running', 'retrying'].includes(s.status.state)});
    document.title = s.display_name + ' · Millrace';
    show(head, streamHead(page, s), tab === 'tables' && s.status.state !== 'not started' && streamFigures(s));
    show(menu, Object.entries(tabs).map(([key, [title]]) => h('a', {href: streamLink(id, key), 'aria-current': key === tab && 'page'},
      title, key === 'letters' && s.status.dead_letters > 0 && [' ', h('span.badge.tone-bad', count(s.status.dead_letters))])));
    body.hidden = false;
    if (!update && (s.status.state === 'not started' || s.status.state === 'starting' || s.status.state === 'failed' && !tableCount(s))) {
      return show(body, empty('Nothing to show yet', 'Its tables, files and replica appear here once the stream runs.'));
    }
    if (!update) {
      body.replaceChildren();
      update = tabs[tab][1](body, page) ?? (() => {});
    }
    await update();
  });
}

function streamHead(page, s) {
  const {state} = s.status;
  const turn = (text, classes, to) => button(text, classes, async () => {
    await operate('PATCH', s.name + '?updateMask=state', {state: to});
    await page.refresh();
  });
  const remove = () => dialog(`Delete ${s.display_name}?`, h('p', 'It stops and is forgotten. Its files and its replica stay.'), 'Delete the stream', async () => {
    await operate('DELETE', s.name);
    location.hash = '#/';
  });
  return [
    h('div.row.apart',
      h('div', h('div.row', h('h1', s.display_name), badge(state)), h('p.path', [s.source, s.files, s.warehouse].filter(Boolean).join('  →  '))),
      h('div.row',
        state === 'not started' ? turn('Start', 'primary', 'RUNNING') : state === 'paused' ? turn('Resume', 'primary', 'RUNNING') : turn('Pause', '', 'PAUSED'),
        state === 'failed' && turn('Try now', 'primary', 'RUNNING'),
        s.warehouse && s.source && button('Verify all', '', () => page.verify([], false), {disabled: !page.runs}),
        !s.fixed && button('Delete', 'danger', remove))),
    s.status.trouble.map((text) => notice(text)),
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
      retained != null ? tile('Log retained', `${count(Math.round(retained / 1e6))} MB`, retained > 10e9)
        : tile('Log retention left', duration(expires ? Math.max(0, (Date.parse(expires) - Date.now()) / 1000) : null))),
    h('div.pair',
      chart('Lag', [{name: 'replica', points: lagPoints(s)}, {name: 'capture', points: lagPoints(s, 'capture_lag_seconds')}], duration),
      chart('Rows a second', [{name: 'captured', points: ratePoints(s)}], compact)),
  ];
}

function eventsTab(body, page) {
  const words = {
    'schema': 'Columns read', 'started': 'Followed with no backfill', 'truncated': 'Created or emptied', 'removed': 'Partition removed', 'altered': 'Altered in place',
    'backfill-begun': 'Backfill began', 'backfill-done': 'Backfill done', 'dropped': 'Dropped', 'excluded': 'Excluded',
  };
  let events = [];
  const draw = () => show(body, !events.length ? empty('No changes yet', 'Schema changes and backfills are listed here as they happen.') : [
    table(['When', 'Table', 'Event', 'Cause'], pages.slice(events).map((e) => ({cells: [ago(e.time), nameOf(e), words[e.kind] ?? e.kind, e.reason]}))),
    pages.controls(events),
  ]);
  const pages = pager(draw);
  return async () => {
    events = (await get(page.name + '/history')).events.reverse();
    draw();
  };
}
