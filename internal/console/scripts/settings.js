// The tab that changes a stream's tables and settings.

function settingsTab(body, page) {
  if (page.summary.fixed) {
    return show(body, empty('This stream is in the daemon’s settings',
      'To change it, edit the settings file and run millrace reload. To see what is replicated of a table, choose its name under “Tables”.'));
  }
  show(body, working('Reading the source’s tables'));
  settingsForm(page, () => settingsTab(body, page)).then((form) => body.replaceChildren(form), (error) => show(body, notice(error.message)));
}

// settingsForm calls saved once the daemon has taken its changes.
async function settingsForm(page, saved) {
  const stream = await get(page.name);
  const tables = await tablesSection(stream);
  let stored = stream;
  const labels = {...stream.labels};
  labels[labelOf('rotation_interval')] ??= stream.destinationConfig.gcsDestinationConfig?.fileRotationInterval;
  const ofIceberg = labels[labelOf('warehouse')] ? [['iceberg_partition', '', 'Such as shop.orders=day(placed_at)'], ['iceberg_sort', '', 'Such as shop.orders=placed_at']] : [];
  const [outcome, submit] = [h('div.stack'), h('button.primary.changes', 'Save')];
  const save = async () => {
    const values = valuesOf(form);
    const {sourceConfig} = stream;
    const settingsOf = (s) => JSON.stringify([s.sourceConfig, s.labels]);
    if (settingsOf(await send('GET', page.name)) !== settingsOf(stored)) throw new Error('The stream was changed elsewhere since this page was opened. Fix: reload the page');
    const next = tables.apply({sourceConfig, displayName: values.title.trim(), labels: {...labels, ...labelsIn(values)}}, values.scope);
    show(outcome, working('Checking the changes, and applying them'));
    const {error, metadata, response} = await send('PATCH', page.name + '?updateMask=displayName,labels,sourceConfig', next);
    const validations = metadata.validationResult?.validations ?? [];
    if (error) {
      toast('Nothing was saved, since a check has failed.', 'bad');
      return show(outcome, checkResults(validations));
    }
    stored = response;
    toast('The changes are saved.');
    if (validations.some((v) => v.state === 'WARNING')) show(outcome, notice('The changes are saved.', 'good'), checkResults(validations));
    else saved();
    await page.refresh();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    busy(submit, save, (error) => form.isConnected ? show(outcome, notice(error.message)) : toast(error.message, 'bad'));
  };
  const form = h('form.stack', {onsubmit},
    h('div.fields', field('Stream name', 'title', {required: true, maxlength: 100, value: page.summary.display_name})),
    h('h2', 'Tables'), tables.content, h('h2', 'Intervals'), settingFields(labels, ofIceberg), outcome,
    h('div.row', submit, h('span.muted', 'A table that you add, or whose columns or filter you change, is backfilled. One that you untick keeps its replica as it is.')));
  watchConditions(form);
  return form;
}

// tablesSection returns its content, and a function that gives a stream the user's choices.
async function tablesSection(stream) {
  const unchanged = (message) => ({content: notice(message, 'warn'), apply: (next) => next});
  const kind = stream.sourceConfig.mysqlSourceConfig ? 'mysql' : 'postgresql';
  const key = kind + 'SourceConfig';
  const source = {connectionProfileName: stream.sourceConfig.sourceConnectionProfile};
  const objects = renamed(stream.sourceConfig[key], commonNames);
  if (document.body.classList.contains('read-only')) return unchanged('This token is read-only. The tab “Tables” shows what is replicated.');
  if (!canTick(objects)) return unchanged('This stream picks its tables with wildcards or lists of columns, so those can be changed only through the API.');
  let found;
  try {
    found = await discover(source, {hierarchyDepth: 2});
  } catch (error) {
    return unchanged('The tables can be changed once the source answers: ' + error.message);
  }
  const {choices, scope} = choicesOf(objects, found);
  takeRules(choices, stream.labels);
  const atFirst = JSON.stringify(objectsOf(choices, scope));

  const apply = (next, scope) => {
    const chosen = objectsOf(choices, scope);
    const own = {...stream.sourceConfig[key], includeObjects: undefined, ...kind === 'mysql' ? chosen : renamed(chosen, postgresqlNames)};
    const sourceConfig = JSON.stringify(chosen) === atFirst ? stream.sourceConfig : {...stream.sourceConfig, [key]: own};
    return {...next, sourceConfig, labels: {...next.labels, ...ruleLabels(choices)}};
  };
  const [scopes, place, summary] = [scopeRadios(scope), h('div.stack'), h('div.stack')];
  const summarize = () => {
    try {
      summary.replaceChildren(selectionSummary(apply(stream, scopes.querySelector(':checked').value), kind, found));
    } catch (error) {
      summary.replaceChildren(notice(error.message, 'warn'));
    }
  };
  scopes.addEventListener('change', summarize);
  picker(place, source, choices, summarize);
  summarize();
  return {content: [scopes, conditional((form) => form.scope.value === 'some', place), summary], apply};
}
