// The parts that the pages share.

const tones = {
  running: 'good', streaming: 'good', copied: 'good', equal: 'good', repaired: 'good',
  starting: 'busy', draining: 'busy', backfilling: 'busy', merging: 'busy', standby: 'busy',
  waiting: 'warn', paused: 'warn', offline: 'warn', stopped: 'warn', retrying: 'warn', unchecked: 'warn',
  failed: 'bad', failing: 'bad', differs: 'bad',
};

const badge = (state) => h('span.badge.tone-' + (tones[state] ?? 'none'), state);

// notice shows a message, and the fix that it may end with on a line of its own.
function notice(message, tone = 'bad') {
  const [cause, ...fix] = inConsoleWords(message).split('. Fix: ');
  return h('div.alert.tone-' + tone, {role: tone === 'bad' ? 'alert' : 'status'}, h('p', cause), fix.length > 0 && h('p', h('b', 'Fix: '), fix.join('. Fix: ')));
}

const working = (text) => h('div.row', h('progress'), h('span.muted', {role: 'status'}, text));

// checkResults shows a validation: what has failed, then the warnings, and folded away what has passed.
function checkResults(validations) {
  const inState = (state) => validations.filter((v) => v.state === state);
  const [failed, warned, passed] = ['FAILED', 'WARNING', 'PASSED'].map(inState);
  const notices = (all, tone) => [
    all.slice(0, 50).map((v) => notice(`${inConsoleWords(v.description)}: ${v.message[0].message}`, tone)), all.length > 50 && h('p.muted', `And ${count(all.length - 50)} more.`),
  ];
  return [
    failed.length === 0 && (warned.length > 0 ? notice(`No check has failed, but read ${warned.length === 1 ? 'this warning' : `these ${count(warned.length)} warnings`}.`, 'warn') : notice('All checks have passed.', 'good')),
    notices(failed, 'bad'), notices(warned, 'warn'),
    h('details', h('summary', plural(passed.length, 'check') + ' passed'), h('ul', passed.slice(0, 50).map((v) => h('li', v.description)))),
  ];
}

const empty = (title, text, action) => h('div.empty', h('h2', title), h('p', text), action);

const tile = (title, value, bad) => h('div.card.tile', h('span.muted', title), h(bad ? 'b.bad' : 'b', value));

// table takes headings, of which those that begin with > are aligned right, and rows of {key, cells, classes}.
function table(headings, rows) {
  const side = (i) => headings[i][0] === '>' ? '.right' : '';
  const heading = (text) => text === '>' ? h('span.unseen', 'Actions') : text.replace(/^>/, '');
  return h('div.scroll', h('table.list',
    h('thead', h('tr', headings.map((text, i) => h('th' + side(i), {scope: 'col'}, heading(text))))),
    h('tbody', rows.map((row) => h('tr.' + (row.classes ?? ''), {'data-key': row.key}, row.cells.map((cell, i) => h('td' + side(i), {'data-label': i > 0 && headings[i].replace(/^>/, '') || null}, cell)))))));
}

// grid is for users' own columns and values. A long value opens whole in a dialog.
function grid(columns, rows) {
  const longest = columns.length === 1 ? 200 : 44;
  const cell = (value, column) => {
    if (value === null) return h('td.muted', h('i', 'NULL'));
    if (value instanceof Node || value.length <= longest && !value.includes('\n')) return h('td', value);
    return h('td', button(value.slice(0, longest - 1).split('\n')[0] + '…', 'link', () => dialog(column, h('pre.whole', {tabindex: 0}, value)), {title: 'Show the whole value'}));
  };
  return h('div.scroll', {tabindex: 0, role: 'region', 'aria-label': 'Rows'}, h('table.values',
    h('thead', h('tr', columns.map((name) => h('th', {scope: 'col'}, name)))),
    h('tbody', rows.map((row) => h('tr', row.map((value, i) => cell(value, columns[i])))))));
}

// pager keeps a place in a long list, so that only a page of it is ever in the document.
function pager(redraw, size = 50) {
  let first = 0;
  const turn = (text, by, possible) => button(text, 'small', () => { first += by; redraw(); }, {disabled: !possible, 'data-repeats': true});
  return {
    reset() { first = 0; redraw(); },
    slice(all) {
      if (first >= all.length) first = 0;
      return all.slice(first, first + size);
    },
    controls: (all) => all.length > size && h('div.row.apart',
      h('span.muted', `${count(first + 1)} to ${count(Math.min(all.length, first + size))} of ${count(all.length)}`),
      h('div.row', turn('Previous', -size, first > 0), turn('Next', size, first + size < all.length))),
  };
}

function field(title, name, attributes = {}, hint = '') {
  return h('label', title, h(attributes.rows ? 'textarea' : 'input', {name, autocomplete: 'off', spellcheck: 'false', ...attributes}), hint && h('small', hint));
}

const options = (pairs, chosen) => pairs.map(([value, text]) => h('option', {value, selected: value === chosen}, text));

const select = (title, name, pairs, chosen) => h('label', title, h('select', {name}, options(pairs, chosen)));

const choice = (title, attributes, hint) => h('label.choice', h('input', attributes), h('span', title), hint && h('small', hint));

const radios = (legend, name, all, chosen = all[0][0]) => h('fieldset.stack', h('legend.unseen', legend),
  all.map(([value, title, hint]) => choice(title, {type: 'radio', name, value, checked: value === chosen}, hint)));

// conditional shows a form's controls only while a test of the form holds. Hidden ones are neither checked nor read.
function conditional(holds, ...children) {
  return Object.assign(h('fieldset.stack', children), {holds});
}

function watchConditions(form) {
  const apply = () => form.querySelectorAll('fieldset').forEach((set) => set.holds && (set.hidden = set.disabled = !set.holds(form.elements)));
  form.addEventListener('change', apply);
  apply();
}

const valuesOf = (form) => Object.fromEntries(new FormData(form));

const count = (n) => n.toLocaleString('en');
const compact = (n) => n.toLocaleString('en', {notation: 'compact', maximumFractionDigits: 1});
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
const bytes = (n) => n < 1000 ? `${n} B` : n < 1e6 ? `${Math.round(n / 1e3)} kB` : `${count(Number((n / 1e6).toFixed(n < 1e7 ? 1 : 0)))} MB`;
const shortList = (names) => names.slice(0, 10).join(', ') + (names.length > 10 ? ` and ${count(names.length - 10)} more` : '');
const nameOf = (t) => t.schema + '.' + t.table;
const lastStep = (name) => name.slice(name.lastIndexOf('/') + 1);

function duration(seconds) {
  if (seconds == null) return '–';
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min']].find(([size]) => seconds >= 2 * size) ?? [1, 's'];
  return `${Number((seconds / size).toFixed(seconds / size < 10 ? 1 : 0))} ${unit}`;
}

function ago(time) {
  const seconds = Math.round((Date.now() - Date.parse(time)) / 1000);
  return h('time', {datetime: time, title: time}, seconds < 5 ? 'just now' : duration(seconds) + ' ago');
}
