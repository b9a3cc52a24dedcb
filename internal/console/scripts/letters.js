// The tab with a stream's dead letters.

function lettersTab(body, page) {
  let letters = [];
  const path = (l) => `${page.name}/deadLetters/${encodeURIComponent(l.id)}`;
  const ask = async (l, verb, edited) => {
    await send('POST', `${path(l)}:${verb}`, edited);
    toast(`It will be ${verb}ed at the next merge.`);
    await page.refresh();
  };
  const inspect = async (l) => {
    // It stays text, since parsing it would round its numbers.
    const record = await (await request('GET', path(l))).text();
    const editor = h('textarea', {rows: 16, spellcheck: 'false'}, record);
    const before = editor.value;
    dialog('Dead letter of ' + nameOf(l.table), [notice(l.cause, 'warn'), h('label', 'The record, which you can edit before the replay', editor)], 'Replay',
      () => ask(l, 'replay', editor.value === before ? undefined : editor.value));
  };
  const discard = (l) => dialog('Discard this dead letter?',
    h('p', l.superseded ? 'The replica no longer needs it.' : 'The replica will lack what it holds, until the table is repaired or backfilled.'), 'Discard', () => ask(l, 'discard'));
  const draw = () => show(body, !letters.length ? empty('No dead letters', 'A row or a file that cannot be loaded is kept here with its cause. Other rows continue to be replicated.') : [
    table(['Table', 'Holds', 'Cause', '>Attempts', 'Last tried', '>'], pages.slice(letters).map((l) => ({
      key: l.id,
      cells: [
        h('b', nameOf(l.table)), l.row ? 'A row' : 'A file',
        [
          h('small', inConsoleWords(l.cause)), l.superseded && h('small.muted', 'The replica no longer needs it.'),
          l.requested && h('small', badge('waiting'), ` It will be ${l.requested}ed ${page.runs ? 'at the next merge' : 'once the stream runs'}.`),
        ],
        count(l.attempts), ago(l.tried),
        [button('Inspect', 'small', () => inspect(l)), button('Replay', 'small.changes', () => ask(l, 'replay')), button('Discard', 'small.danger.changes', () => discard(l))],
      ],
    }))),
    pages.controls(letters),
  ]);
  const pages = pager(draw);
  return async () => {
    letters = (await get(page.name + '/deadLetters')).flatMap((t) => t.letters.map((l) => ({...l, table: t.target.source})));
    draw();
  };
}
