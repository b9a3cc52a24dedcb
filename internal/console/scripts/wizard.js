// The wizard that creates a stream. Each step is a form, whose work must succeed before the next is shown.

async function wizardPage(main) {
  const [profiles, {streams, taken}] = await Promise.all([allProfiles(), overview()]);
  const draft = {stream: {}, taken: ['default', ...streams.map((s) => s.id), ...taken ?? []], profiles, made: {}};
  const steps = [sourceStep, tablesStep, backfillStep, destinationStep, validationStep].map((step) => step(draft));
  const outline = h('ol.steps');
  const go = (at) => {
    show(outline, steps.map((step, i) => h(i < at ? 'li.done' : 'li', {'aria-current': i === at && 'step'}, h('span', step.title))));
    forms.forEach((form, i) => { form.hidden = i !== at; });
    forms[at].querySelector('h2').focus();
    steps[at].enter?.();
  };
  const forms = steps.map((step, i) => {
    const failure = h('div.stack');
    const onsubmit = (event) => {
      event.preventDefault();
      show(failure);
      busy(event.submitter, async () => {
        await step.work({...valuesOf(form), pressed: event.submitter.value});
        // If the user has gone back meanwhile, the steps between must run again.
        if (i + 1 < steps.length && !form.hidden) go(i + 1);
      }, (error) => show(failure, notice(error.message)));
    };
    const form = h('form.card.stack', {onsubmit}, h('h2', {tabindex: -1}, step.question), step.content, failure,
      h('div.row', step.buttons ?? h('button.primary', 'Continue'), i > 0 && button('Back', '', () => go(i - 1))));
    watchConditions(form);
    return form;
  });
  // Profiles that were made for a stream that never was are taken back.
  leaving.signal.addEventListener('abort', () => Object.values(draft.made).forEach((name) => operate('DELETE', name).catch(() => {})));
  main.append(h('h1', 'Create a stream'), h('div.wizard', outline, h('div', forms)));
  go(0);
}

// makeProfile replaces the one that the draft has made for a role, and returns its name.
async function makeProfile(draft, role, profile) {
  if (draft.made[role]) await operate('DELETE', draft.made[role]);
  delete draft.made[role];
  let id = `${draft.id}-${role}`;
  for (let n = 2; draft.profiles.some((p) => lastStep(p.name) === id); n++) id = `${draft.id}-${role}-${n}`;
  const operation = await send('POST', `${parent}/connectionProfiles?connectionProfileId=${id}`, profile);
  if (operation.error) throw new Error(operation.metadata.validationResult.validations.at(-1).message[0].message);
  return draft.made[role] = operation.response.name;
}

function sourceStep(draft) {
  const known = draft.profiles.filter((p) => kindOf(p) && !fromSettings(p)).map((p) => [p.name, lastStep(p.name)]);
  return {
    title: 'Source', question: 'Which database is the source?', buttons: h('button.primary', 'Test and continue'),
    content: [
      h('div.fields', field('Stream name', 'title', {required: true, maxlength: 100}), select('Connection', 'profile', [['', 'A new connection'], ...known])),
      conditional((form) => !form.profile.value, sourceFields()),
    ],
    async work(v) {
      const slug = v.title.normalize('NFKD').toLowerCase().replace(/\p{M}/gu, '').replace(/[^a-z0-9]+/g, '-').slice(0, 40).replace(/^-|-$/g, '') || 'stream';
      draft.id = slug;
      for (let n = 2; draft.taken.includes(draft.id); n++) draft.id = `${slug}-${n}`;
      draft.stream.displayName = v.title.trim();
      draft.source = v.profile || await makeProfile(draft, 'source', databaseProfile(v));
      draft.kind = v.profile ? kindOf(draft.profiles.find((p) => p.name === v.profile)) : v.dialect;
      draft.databases = await discover(draft.source, {hierarchyDepth: 2});
    },
  };
}

const shortList = (names) => names.slice(0, 10).join(', ') + (names.length > 10 ? ` and ${count(names.length - 10)} more` : '');

function tablesStep(draft) {
  const [connected, place, kept, vanished] = [h('div.stack'), h('div.stack'), h('div.stack'), h('div.stack')];
  const tap = h('div.fields', field('Replication slot', 'replicationSlot', {placeholder: "One of the stream's own"}), field('Publication', 'publication', {placeholder: 'millrace, or one of its own'}));
  const choices = newChoices();
  const explain = () => {
    const tables = allTables(choices);
    const fullName = (t) => `${t.database}.${t.name}`;
    const columns = tables.filter((t) => t.listed).flatMap((t) => t.without.map((column) => `${fullName(t)}.${column}`));
    show(kept, columns.length > 0 && notice(`These columns stay left out: ${shortList(columns)}. To take one, tick it under “Those that I choose”.`, 'busy'));

    const gone = tables.filter((t) => !t.listed && t.without.length > 0);
    const held = tables.filter((t) => t.listed && isHeldBack(t));
    show(vanished,
      gone.map((t) => notice(`The source no longer lists ${fullName(t)}, so all of it is left out. If it has a new name, untick ${t.without.join(', ')} there too.`, 'warn')),
      held.length > 0 && notice(`These new tables may be renamed ones with data that you left out: ${shortList(held.map(fullName))}. ` +
        'They are left out until you tick them under “Those that I choose”.', 'warn'));
  };
  return {
    title: 'Tables', question: 'Which tables and columns are replicated?',
    content: [connected, vanished, radios('Tables', 'scope', [['all', 'All', 'Also those that are created later.'], ['some', 'Those that I choose']]),
      conditional((form) => form.scope.value === 'all', kept), conditional((form) => form.scope.value === 'some', place), tap],
    enter() {
      tap.hidden = draft.kind !== 'postgresql';
      show(connected, notice(`Connected. The account sees ${plural(draft.databases.flatMap((d) => d.mysqlTables).length, 'table')} in ${plural(draft.databases.length, schemaWord(draft.kind))}.`, 'good'));
      updateChoices(choices, draft.databases);
      picker(place, draft.source, choices, explain);
      explain();
    },
    work({scope, replicationSlot, publication}) {
      const objects = objectsOf(choices, scope);
      draft.stream.sourceConfig = {
        sourceConnectionProfile: draft.source,
        [draft.kind + 'SourceConfig']: draft.kind === 'mysql' ? objects : {...renamed(objects, postgresqlNames), replicationSlot: replicationSlot.trim(), publication: publication.trim()},
      };
    },
  };
}

function backfillStep(draft) {
  return {
    title: 'Backfill', question: 'What about the rows that are there already?',
    content: radios('Backfill', 'backfill', [
      ['all', 'Copy them', 'Each table is read in chunks, beside the log, and the replica becomes equal to the source.'],
      ['none', 'Follow changes only', 'The replica lacks the older rows of a table until you backfill it.'],
    ]),
    work(v) { Object.assign(draft.stream, {backfillAll: v.backfill === 'all' ? {} : undefined, backfillNone: v.backfill === 'none' ? {} : undefined}); },
  };
}

function destinationStep(draft) {
  const formats = {avro: {avroFileFormat: {}}, json: {jsonFileFormat: {compression: 'NO_COMPRESSION'}}, gzip: {jsonFileFormat: {compression: 'GZIP'}}};
  return {
    title: 'Destination', question: 'Where do the changes go?',
    content: [
      radios('Destination', 'kind', [
        ['local', 'This machine', 'Files in the data directory, merged into the embedded DuckDB. It needs no set-up.'],
        ['postgresql', 'PostgreSQL', 'A schema for each database, in one that psql, dbt and BI tools can query.'],
        ['iceberg', 'Apache Iceberg', "Tables that Trino, Spark and ClickHouse can query, at the daemon's iceberg_location or in its data directory."],
        ['bucket', 'Cloud Storage or S3', "Files in a bucket, merged into the embedded DuckDB, with the daemon's credentials."],
        ['bigquery', 'BigQuery', "A dataset for each database, with the daemon's Google credentials."],
      ]),
      conditional((form) => form.kind.value === 'postgresql',
        h('div.fields',
          field('Host', 'hostname', {required: true}), field('Port', 'port', {type: 'number', min: 1, max: 65535, placeholder: '5432'}),
          field('User', 'username', {required: true}), field('Password', 'password', {type: 'password', autocomplete: 'new-password'}),
          field('Database', 'database', {required: true}), select('Encryption', 'tls', tlsModes)),
        certificateFields()),
      conditional((form) => form.kind.value === 'bucket', field('Bucket', 'bucket', {required: true, placeholder: 'gs://my-bucket or s3://my-bucket'})),
      conditional((form) => form.kind.value === 'iceberg', h('div.fields',
        select('Format version', 'version', [['2', '2, which every engine reads'], ['3', '3, with deletion vectors']]),
        field('Partitioning', 'partition', {placeholder: 'shop.orders=day(placed_at)'}), field('Sort order', 'sort', {placeholder: 'shop.orders=placed_at'}))),
      conditional((form) => form.kind.value === 'bigquery', h('div.fields',
        field('Project', 'projectId', {required: true}), field('Location', 'location', {value: 'US', required: true}), field('Prefix of the datasets', 'datasetIdPrefix'))),
      conditional((form) => ['local', 'bucket'].includes(form.kind.value), h('div.fields',
        select('File format', 'format', [['avro', 'Avro, the fastest'], ['json', 'JSON lines'], ['gzip', 'JSON lines, gzipped']]),
        field('Path', 'path', {placeholder: "The stream's id"}),
        field('Seconds between files', 'seconds', {type: 'number', min: 0.1, step: 0.1, placeholder: '5, or 60 in a bucket'}))),
    ],
    async work({kind, bucket, projectId, location, datasetIdPrefix, format, path = '', seconds, version, partition, sort, ...login}) {
      draft.stream.labels = kind !== 'iceberg' ? undefined : {
        'millrace-warehouse': kind, 'millrace-iceberg-format-version': version,
        'millrace-iceberg-partition': partition.trim() || undefined, 'millrace-iceberg-sort': sort.trim() || undefined,
      };
      if (kind === 'postgresql') {
        draft.stream.destinationConfig = {destinationConnectionProfile: await makeProfile(draft, 'destination', databaseProfile({...login, dialect: kind}))};
        return;
      }
      const profile = kind === 'bigquery' ? {bigqueryProfile: {}} : {gcsProfile: {bucket: kind === 'bucket' ? bucket.trim().replace(/^(?!gs:|s3:)/, 'gs://').replace(/\/$/, '') : 'local'}};
      draft.stream.destinationConfig = {
        destinationConnectionProfile: await makeProfile(draft, 'destination', {displayName: draft.stream.displayName, ...profile}),
        ...kind === 'bigquery'
          ? {bigqueryDestinationConfig: {sourceHierarchyDatasets: {projectId: projectId.trim(), datasetTemplate: {location: location.trim(), datasetIdPrefix: datasetIdPrefix.trim()}}}}
          : {gcsDestinationConfig: {path: path.trim() || draft.id, fileRotationInterval: seconds ? Number(seconds) + 's' : undefined, ...formats[format ?? 'avro']}},
      };
    },
  };
}

function validationStep(draft) {
  const [summary, results] = [h('div.stack'), h('div.stack')];
  // The summary, the validation and the creation all use this one copy.
  let stream;
  const creating = [h('button.primary', {value: 'RUNNING'}, 'Create and start'), h('button', {value: 'NOT_STARTED'}, 'Create')];
  const create = (state, query) => send('POST', `${parent}/streams?streamId=${draft.id}&${query}`, {...stream, state});
  const validate = async () => {
    const checked = stream;
    creating.forEach((b) => { b.disabled = true; });
    show(results, h('div.row', h('progress'), h('span.muted', 'Checking the source, each table and the destination')));
    try {
      const {error, metadata: {validationResult: {validations}}} = await create('NOT_STARTED', 'validateOnly=true');
      // The user may have gone back, and returned with another selection.
      if (checked !== stream) return;
      const failed = validations.filter((v) => v.state === 'FAILED');
      const passed = validations.filter((v) => v.state !== 'FAILED');
      show(results,
        error ? failed.slice(0, 50).map((v) => notice(`${v.description}: ${v.message[0].message}`)) : notice('All checks have passed.', 'good'),
        h('details', h('summary', plural(passed.length, 'check') + ' passed'), h('ul', passed.slice(0, 50).map((v) => h('li', v.description)))));
      creating.forEach((b) => { b.disabled = Boolean(error); });
    } catch (error) {
      if (checked === stream) show(results, notice(error.message));
    }
  };
  return {
    title: 'Validation', question: 'Is everything in place?', content: [summary, results], buttons: [creating, button('Validate again', '', validate)],
    enter() {
      stream = structuredClone(draft.stream);
      summary.replaceChildren(selectionSummary(stream, draft.kind, draft.databases));
      validate();
    },
    async work({pressed}) {
      await create(pressed, 'force=true');
      if (draft.made.source === draft.source) delete draft.made.source;
      delete draft.made.destination;
      location.hash = streamLink(draft.id);
    },
  };
}
