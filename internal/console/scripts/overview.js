// The first page: all streams.

const streamLink = (id, ...steps) => '#/' + ['streams', id, ...steps].map(encodeURIComponent).join('/');

const tableCount = (s) => Object.entries(s.tables).reduce((sum, [state, n]) => sum + (state === 'excluded' ? 0 : n), 0);

function worries(s) {
  return [
    s.tables.failing && plural(s.tables.failing, 'failing table'), s.tables.stopped && plural(s.tables.stopped, 'stopped backfill'),
    s.drifted && `${plural(s.drifted, 'table')} with drift`,
    s.recurring && `${plural(s.recurring, 'table')} resynced again and again`, ...s.status.trouble,
  ].filter(Boolean);
}

function overviewPage(main) {
  const create = () => h('a.button.primary.changes', {href: '#/new'}, 'Create a stream');
  const refresh = poll(async () => {
    const {streams, deleted} = await overview();
    if (!streams.length) {
      return show(main, h('h1', 'Streams'), h('div.card',
        empty('No streams yet', 'A stream copies the tables of a database, and then keeps its replica equal to them.', create())), deletedStreams(deleted, refresh));
    }
    const running = streams.filter((s) => s.status.state === 'running');
    const lags = streams.filter((s) => s.status.state !== 'paused').map((s) => s.status.lag_seconds ?? s.status.capture_lag_seconds).filter((lag) => lag != null);
    const worried = streams.filter((s) => worries(s).length).length;
    show(main,
      h('div.row.apart', h('h1', 'Streams'), create()),
      h('div.tiles',
        tile('Running', `${running.length} of ${streams.length}`),
        tile('Longest lag', duration(lags.length ? Math.max(...lags) : null)),
        tile('Rows a second', compact(streams.reduce((sum, s) => sum + rateOf(s), 0))),
        tile('Need attention', count(worried), worried > 0)),
      h('div.pair',
        chart('Lag', streams.map((s) => ({name: s.display_name, points: lagPoints(s, s.warehouse ? 'lag_seconds' : 'capture_lag_seconds')})), duration),
        chart('Rows a second', streams.map((s) => ({name: s.display_name, points: ratePoints(s)})), compact)),
      h('div.card', table(['Stream', 'State', 'Source', 'Destination', '>Tables', '>Lag', '>Rows a second'], streams.map((s) => ({
        key: s.name,
        cells: [
          [h('a', {href: streamLink(s.id)}, h('b', s.display_name)), worries(s).map((text) => h('small.bad', inConsoleWords(text).split('. Fix: ')[0])),
            s.status.waiting.map((text) => h('small.muted', text))],
          badge(s.status.state), s.source || 'Files', s.warehouse || 'Files', count(tableCount(s)),
          duration(s.status.lag_seconds ?? s.status.capture_lag_seconds), compact(rateOf(s)),
        ],
      })))),
      deletedStreams(deleted, refresh));
  });
}
