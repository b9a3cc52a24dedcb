// The settings that a stream has as labels: row filters and modes by table, and the fields for all others.

const labelOf = (key) => 'millrace-' + key.replaceAll('_', '-');

const tableRules = {filter: labelOf('row_filter'), mode: labelOf('table_mode')};

// rulesIn divides a label at the semicolons that are in no quotes. Each rule is {text, tables, value}.
const rulesIn = (label = '') => (label.match(/(?:'[^']*'|"[^"]*"|`[^`]*`|[^;])+/g) ?? []).map((text) => text.trim()).filter(Boolean)
  .map((text) => ({text, tables: text.split('=')[0].trim(), value: text.slice(text.indexOf('=') + 1).trim()}));

const patternOf = (database, table) => pattern({schema: database, table});

// takeRules gives each table the rule that names it. It keeps the others, such as those with wildcards, as they are.
function takeRules(choices, labels = {}) {
  const byPattern = new Map([...choices.databases.values()].flatMap((d) => [...d.tables.values()].map((t) => [patternOf(d.name, t.name), t])));
  choices.otherRules = {};
  for (const [kind, label] of Object.entries(tableRules)) {
    choices.otherRules[kind] = [];
    for (const rule of rulesIn(labels[label])) {
      const t = byPattern.get(rule.tables);
      // The first mode that matches a table counts, so a rule that follows one with a wildcard must stay behind it.
      if (t && !t[kind] && (kind === 'filter' || choices.otherRules.mode.length === 0)) t[kind] = rule.value;
      else choices.otherRules[kind].push(rule.text);
    }
  }
}

// ruleLabels is the way back. A label with no rule is undefined.
// An unticked table keeps its rules, so that they hold if it is ticked again.
function ruleLabels(choices) {
  const tables = allTables(choices).filter((t) => t.listed);
  return Object.fromEntries(Object.entries(tableRules).map(([kind, label]) => {
    const own = tables.filter((t) => t[kind]).map((t) => `${patternOf(t.database, t.name)}=${t[kind]}`);
    return [label, [...own, ...choices.otherRules?.[kind] ?? []].join('; ') || undefined];
  }));
}

const modes = [
  ['', 'The default: equal to the source'], ['merged', 'Merged: equal to the source'], ['soft-delete', 'Soft delete: deleted rows stay, marked'],
  ['history', 'History: every version of each row'], ['append-only', 'Append only: a row for each change'], ['staging-only', 'Staging only: no replica'],
];

// Each is a setting, an example or its default, and a hint.
const intervalSettings = [
  ['rotation_interval', '5s, or 1m in Cloud Storage'], ['merge_interval', '5s, or 5m in BigQuery'], ['verify_interval', 'never', 'Such as 1d.'],
];
const otherSettings = [
  ['staging_retention', '7d', 'Or none, or forever.'], ['file_retention', '7d on this machine, else forever'],
  ['backfill_rows_per_second', 'No limit'], ['warehouse_memory', '600MB'],
  ['combine', '', 'Such as shop_*.orders=shop.orders'], ['logical_key', '', 'For tables with no key, such as shop.events(day, number)'],
  ['hash_columns', '', 'Such as *.*.email. The daemon needs a hash key.'],
];

function settingFields(labels = {}, more = []) {
  const fieldOf = ([key, placeholder, hint]) => field(fieldTitles[key], labelOf(key), {placeholder, value: labels[labelOf(key)]}, hint);
  return [
    h('div.fields', intervalSettings.map(fieldOf)),
    h('details', h('summary', 'More settings'), h('div.fields', [...otherSettings, ...more].map(fieldOf))),
  ];
}

// labelsIn picks those out of a form's values. An empty one is undefined, which JSON leaves out.
const labelsIn = (values) => Object.fromEntries(Object.entries(values).filter(([name]) => name.startsWith('millrace-')).map(([name, text]) => [name, text.trim() || undefined]));
