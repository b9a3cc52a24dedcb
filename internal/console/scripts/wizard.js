// The wizard that creates a stream. Each step is a form, whose work must succeed before the next is shown.
// The daemon stores nothing before the last step, which creates the stream and its profiles in one request.

async function wizardPage(main, wanted = '0') {
  const [profiles, all] = await Promise.all([allProfiles(), overview()]);
  if (all.read_only) return show(main, h('div.card', empty('This token is read-only', 'It cannot create a stream.')));
  const draft = loadDraft();
  if (leaveIfCreated(draft, all.streams)) return;
  // The plan is what the steps have come to so far.
  const plan = {draft, profiles, stream: {}};
  const steps = [sourceStep, tablesStep, backfillStep, destinationStep, validationStep].map((step) => step(plan));
  const {signal} = leaving;
  const outline = h('ol.steps');
  const failures = steps.map(() => h('div.stack'));
  const go = (at, record = 'replaceState') => {
    history[record](null, '', '#/new/' + at);
    show(outline, steps.map((step, i) => h(i < at ? 'li.done' : 'li', {'aria-current': i === at && 'step'}, h('span', step.title))));
    forms.forEach((form, i) => { form.hidden = i !== at; });
    forms[at].querySelector('h2').focus();
    steps[at].enter?.();
  };
  const fail = (i, error) => signal.aborted ? toast(error.message, 'bad') : show(failures[i], notice(error.message), error.action);
  const forms = steps.map((step, i) => {
    const onsubmit = (event) => {
      event.preventDefault();
      show(failures[i]);
      busy(event.submitter, async () => {
        await step.work({...valuesOf(form), pressed: event.submitter.value});
        // If the user has gone back meanwhile, the steps between must run again.
        if (i + 1 < steps.length && !form.hidden && !signal.aborted) go(i + 1, 'pushState');
      }, (error) => fail(i, error));
    };
    const form = h('form.card.stack', {onsubmit, hidden: true}, h('h2', {tabindex: -1}, step.question), step.content, failures[i],
      h('div.row', step.buttons ?? h('button.primary', 'Continue'), i > 0 && button('Back', '', () => go(i - 1))));
    keepForm(form, draft.forms[i] ??= {});
    watchConditions(form);
    return form;
  });
  const startOver = button('Start over', '', () => {
    discardDraft();
    history.replaceState(null, '', '#/new');
    dispatchEvent(new HashChangeEvent('hashchange'));
  });
  main.append(h('div.row.apart', h('h1', 'Create a stream'), startOver), h('div.wizard', outline, h('div', forms)));

  // After a reload, or the browser's Back, the earlier steps are done again with the values that they had.
  for (let at = 0; !signal.aborted; at++) {
    go(at);
    const secret = lostSecret(forms[at], draft.forms[at]);
    if (secret) return show(failures[at], notice(`Type “${secret.labels[0].firstChild.data}” again: the browser does not store it. Your other choices are kept.`, 'warn'));
    if (!(at < Math.min(Number(wanted), steps.length - 1)) || !forms[at].checkValidity()) return;
    try {
      await steps[at].work(valuesOf(forms[at]));
    } catch (error) {
      return error.name === 'AbortError' || fail(at, error);
    }
  }
}

// leaveIfCreated goes to the draft's stream if that is there. The answer to its creation was lost, then.
function leaveIfCreated(draft, streams) {
  if (!streams.some((s) => s.id === draft.sent)) return false;
  discardDraft();
  location.replace(streamLink(draft.sent));
  return true;
}

const idOf = (title) => title.normalize('NFKD').toLowerCase().replace(/\p{M}/gu, '').replace(/[^a-z0-9]+/g, '-').slice(0, 40).replace(/^-|-$/g, '') || 'stream';

// checkFree refuses an id that a stream has, or has had.
async function checkFree(draft, id) {
  const {streams, deleted} = await overview();
  if (leaveIfCreated(draft, streams)) throw new DOMException('The stream is there.', 'AbortError');
  if (id === 'default' || streams.some((s) => s.id === id)) throw new Error(`The id ${id} is taken by another stream. Fix: choose another stream name. The id is made from the name’s Latin letters and digits`);
  if (deleted.includes(id)) {
    throw Object.assign(new Error(`A deleted stream had the id ${id}, and its data is still there. Fix: choose another stream name, or delete that data and continue`), {
      action: h('div.row', button(`Delete the data of ${id}`, 'danger', () => eraseDialog(id))),
    });
  }
}

function sourceStep(plan) {
  const known = plan.profiles.filter((p) => kindOf(p) && !fromSettings(p)).map((p) => [p.name, lastStep(p.name)]);
  return {
    title: 'Source', question: 'Which database is the source?', buttons: h('button.primary', 'Test and continue'),
    content: [
      h('div.fields', field('Stream name', 'title', {required: true, maxlength: 100}), select('Connection', 'profile', [['', 'A new connection'], ...known])),
      conditional((form) => !form.profile.value, sourceFields()),
    ],
    async work(v) {
      plan.id = idOf(v.title);
      await checkFree(plan.draft, plan.id);
      plan.stream.displayName = v.title.trim();
      plan.source = v.profile ? {connectionProfileName: v.profile} : {connectionProfile: databaseProfile(v)};
      plan.kind = v.profile ? kindOf(plan.profiles.find((p) => p.name === v.profile)) : v.dialect;
      plan.databases = await discover(plan.source, {hierarchyDepth: 2});
    },
  };
}

function tablesStep(plan) {
  const [connected, place, kept, vanished] = [h('div.stack'), h('div.stack'), h('div.stack'), h('div.stack')];
  const tap = h('div.fields', field('Replication slot', 'replicationSlot', {placeholder: "One of the stream's own"}), field('Publication', 'publication', {placeholder: 'millrace, or one of its own'}));
  const {choices} = plan.draft;
  const explain = () => {
    saveDraft();
    const tables = allTables(choices);
    const fullName = (t) => `${t.database}.${t.name}`;
    const columns = tables.filter((t) => t.listed).flatMap((t) => t.without.map((column) => `${fullName(t)}.${column}`));
    show(kept, columns.length > 0 && notice(`These columns stay left out: ${shortList(columns)}. To take one, tick it under “Those that I choose”.`, 'busy'));

    const gone = tables.filter((t) => !t.listed && isPartial(t));
    const held = tables.filter((t) => t.listed && isHeldBack(t));
    show(vanished,
      gone.map((t) => notice(`The source no longer lists ${fullName(t)}, so all of it is left out. If it has a new name, choose the same there: ${tableNotes(t)}.`, 'warn')),
      held.length > 0 && notice(`These new tables may be renamed ones with data that you left out: ${shortList(held.map(fullName))}. ` +
        'They are left out until you tick them under “Those that I choose”.', 'warn'));
  };
  return {
    title: 'Tables', question: 'Which tables and columns are replicated?',
    content: [connected, vanished, scopeRadios(),
      conditional((form) => form.scope.value === 'all', kept), conditional((form) => form.scope.value === 'some', place), tap],
    enter() {
      tap.hidden = plan.kind !== 'postgresql';
      show(connected, notice(`Connected. The account sees ${plural(plan.databases.flatMap((d) => d.mysqlTables).length, 'table')} in ${plural(plan.databases.length, schemaWord(plan.kind))}.`,
        plan.databases.length > 0 ? 'good' : 'warn'));
      updateChoices(choices, plan.databases);
      picker(place, plan.source, choices, explain);
      explain();
    },
    work({scope, replicationSlot, publication}) {
      const objects = objectsOf(choices, scope);
      plan.stream.sourceConfig = {
        sourceConnectionProfile: plan.source.connectionProfileName,
        [plan.kind + 'SourceConfig']: plan.kind === 'mysql' ? objects : {...renamed(objects, postgresqlNames), replicationSlot: replicationSlot.trim(), publication: publication.trim()},
      };
    },
  };
}

function backfillStep(plan) {
  return {
    title: 'Backfill', question: 'What about the rows that are there already?',
    content: radios('Backfill', 'backfill', [
      ['all', 'Copy them', 'Millrace reads each table once, so that the replica equals the source.'],
      ['none', 'Follow changes only', 'The replica lacks the older rows of a table until you backfill it.'],
    ]),
    work(v) { Object.assign(plan.stream, {backfillAll: v.backfill === 'all' ? {} : undefined, backfillNone: v.backfill === 'none' ? {} : undefined}); },
  };
}

function validationStep(plan) {
  const [summary, results] = [h('div.stack'), h('div.stack')];
  // The summary, the validation and the creation all use this one copy.
  let setUp;
  const creating = [h('button.primary', {value: 'RUNNING'}, 'Create and start'), h('button', {value: 'NOT_STARTED'}, 'Create')];
  const path = (query) => `${parent}/streams:setUp?streamId=${plan.id}&${query}`;
  const validate = async () => {
    const checked = setUp;
    creating.forEach((b) => { b.disabled = true; });
    show(results, working('Checking the source, each table and the destination'));
    try {
      if (plan.draft.sent && leaveIfCreated(plan.draft, (await overview()).streams)) return;
      const {error, metadata} = await send('POST', path('validateOnly=true'), checked);
      // The user may have gone back, and returned with another selection.
      if (checked !== setUp) return;
      show(results, checkResults(metadata.validationResult.validations));
      creating.forEach((b) => { b.disabled = Boolean(error); });
    } catch (error) {
      if (checked === setUp) show(results, notice(error.message));
    }
  };
  // If an answer is lost, the draft remembers that the stream may be there.
  const create = async (state) => {
    const {draft, id} = plan;
    const triedBefore = draft.sent === id;
    draft.sent = id;
    saveDraft();
    try {
      await operate('POST', path('force=true'), {...setUp, stream: {...setUp.stream, state}});
    } catch (error) {
      if (error.unanswered) throw new Error('The daemon did not answer. Fix: press the button again. That cannot create a second stream');
      if (triedBefore && (await overview()).streams.some((s) => s.id === id)) return;
      draft.sent = '';
      saveDraft();
      throw error;
    }
  };
  const {signal} = leaving;
  return {
    title: 'Validation', question: 'Is everything in place?', content: [summary, results], buttons: [creating, button('Validate again', '', validate)],
    enter() {
      const stream = {...plan.stream, labels: {...plan.labels, ...ruleLabels(plan.draft.choices)}};
      setUp = structuredClone({stream, source: plan.source.connectionProfile, destination: plan.destination});
      summary.replaceChildren(h('p', 'Commands will know this stream by the id ', h('code', plan.id), '.'), selectionSummary(setUp.stream, plan.kind, plan.databases));
      validate();
    },
    async work({pressed}) {
      await create(pressed);
      discardDraft();
      toast(`The stream ${setUp.stream.displayName} is created${pressed === 'RUNNING' ? ' and started' : ''}.`);
      if (!signal.aborted) location.hash = streamLink(plan.id);
    },
  };
}
