// Connection profiles: their page, and the form for a source.

const kinds = {mysql: {name: 'MySQL', port: 3306}, postgresql: {name: 'PostgreSQL', port: 5432}};

// kindOf is undefined for a bucket and for BigQuery.
const kindOf = (p) => Object.keys(kinds).find((kind) => p[kind + 'Profile']);

const tlsModes = [
  ['preferred', 'TLS if the server offers it'], ['required', 'TLS always'], ['verify-ca', 'TLS, and check its CA'],
  ['verify-identity', 'TLS, and check its CA and name'], ['disabled', 'None'],
];

function certificateFields() {
  const verifies = (form) => form.tls.value.startsWith('verify');
  return [
    conditional(verifies, field('CA certificates', 'caCertificate', {rows: 3}, "In PEM. Leave it empty for the system's.")),
    conditional((form) => verifies(form) || form.tls.value === 'required',
      h('div.fields', field('Client certificate', 'clientCertificate', {rows: 3}, 'In PEM, if the server asks for one.'), field('Client key', 'clientKey', {rows: 3}))),
  ];
}

function sourceFields() {
  return [
    h('div.fields',
      select('Kind', 'dialect', [['mysql', 'MySQL or MariaDB'], ['postgresql', 'PostgreSQL']]),
      field('Host', 'hostname', {required: true}), field('Port', 'port', {type: 'number', min: 1, max: 65535, placeholder: '3306, or 5432 for PostgreSQL'}),
      field('User', 'username', {required: true}), field('Password', 'password', {type: 'password', autocomplete: 'new-password'}),
      select('Encryption', 'tls', tlsModes),
      select('Route', 'route', [['direct', 'Direct'], ['ssh', 'Through an SSH tunnel']])),
    conditional((form) => form.dialect.value === 'postgresql', h('div.fields', field('Database', 'database', {required: true}))),
    certificateFields(),
    conditional((form) => form.route.value === 'ssh', h('div.fields',
      field('SSH host', 'sshHost', {required: true}), field('SSH port', 'sshPort', {type: 'number', min: 1, max: 65535, value: 22, required: true}),
      field('SSH user', 'sshUser', {required: true}), field('Host key', 'sshHostKey', {placeholder: 'SHA256:…'}, 'Without it, the test shows the key that the server has.'),
      field('SSH private key', 'sshKey', {rows: 3}), field('Or its password', 'sshPassword', {type: 'password', autocomplete: 'new-password'}))),
  ];
}

function databaseProfile(v) {
  const {hostname, port, username, password, caCertificate, clientCertificate, clientKey} = v;
  const login = {hostname, port: Number(port) || kinds[v.dialect].port, username: username.trim(), password};
  const ssl = caCertificate || clientCertificate || clientKey ? {caCertificate, clientCertificate, clientKey} : undefined;
  return {
    displayName: `${username}@${hostname.trim()}`,
    labels: {'millrace-tls': v.tls, ...v.sshHostKey && {'millrace-ssh-host-key': v.sshHostKey.trim()}},
    [v.dialect + 'Profile']: v.dialect === 'mysql' ? {...login, sslConfig: ssl}
      : {...login, database: v.database.trim(), sslConfig: ssl && (clientCertificate || clientKey ? {serverAndClientVerification: ssl} : {serverVerification: {caCertificate}})},
    forwardSshConnectivity: v.route !== 'ssh' ? undefined
      : {hostname: v.sshHost, port: Number(v.sshPort), username: v.sshUser.trim(), ...v.sshKey ? {privateKey: v.sshKey} : {password: v.sshPassword}},
  };
}

const allProfiles = () => list('projects/-/locations/-/connectionProfiles', 'connectionProfiles');

const fromSettings = (p) => Boolean(p.labels?.['millrace-defined-in']);

// The pages have every source's trees as MySQL's.
const postgresqlNames = {mysqlRdbms: 'postgresqlRdbms', mysqlDatabases: 'postgresqlSchemas', database: 'schema', mysqlTables: 'postgresqlTables', mysqlColumns: 'postgresqlColumns'};
const commonNames = Object.fromEntries(Object.entries(postgresqlNames).map(([common, own]) => [own, common]));
const renamed = (v, names) => Array.isArray(v) ? v.map((item) => renamed(item, names))
  : v && typeof v === 'object' ? Object.fromEntries(Object.entries(v).map(([key, part]) => [names[key] ?? key, renamed(part, names)])) : v;

// A source is {connectionProfileName}, or {connectionProfile} for one that is not stored.
const discover = async (source, ask) =>
  renamed(await send('POST', parent + '/connectionProfiles:discover', {...source, ...ask}), commonNames).mysqlRdbms?.mysqlDatabases ?? [];

const schemaWord = (kind) => kind === 'mysql' ? 'database' : 'schema';

function profileDialog(p, saved) {
  const key = kindOf(p) + 'Profile';
  const {hostname, port = kinds[kindOf(p)].port, username} = p[key];
  const content = [
    h('div.fields',
      field('Host', 'hostname', {required: true, value: hostname}), field('Port', 'port', {type: 'number', min: 1, max: 65535, required: true, value: port}),
      field('User', 'username', {required: true, value: username}),
      field('Password', 'password', {type: 'password', autocomplete: 'new-password'}, 'Leave it empty to keep it. A new host or port needs it again.')),
    h('p.muted', 'The connection is tested first. The streams that use it then reconnect.'),
  ];
  dialog('Edit ' + lastStep(p.name), content, 'Save', async (form) => {
    const v = valuesOf(form);
    const now = {hostname: v.hostname.trim(), port: Number(v.port), username: v.username.trim(), password: v.password};
    const was = {hostname, port, username, password: ''};
    const changed = Object.keys(now).filter((name) => now[name] !== was[name]);
    if (changed.length === 0) return toast('Nothing was changed.');
    const mask = ['displayName', ...changed.map((name) => `${key}.${name}`)];
    const displayName = p.displayName === `${username}@${hostname}` ? `${now.username}@${now.hostname}` : p.displayName;
    const {error, metadata} = await send('PATCH', `${p.name}?updateMask=${mask}`, {displayName, [key]: now});
    if (error) throw new Error(metadata.validationResult.validations.at(-1).message[0].message);
    toast(`${changed.join() === 'password' ? 'The password' : 'The connection'} of ${lastStep(p.name)} is tested and saved.`);
    await saved();
  });
}

function profilesPage(main) {
  const test = async (p) => toast(`Connected. It has ${plural((await discover({connectionProfileName: p.name})).length, schemaWord(kindOf(p)))} with tables.`);
  const remove = (p) => dialog(`Delete ${lastStep(p.name)}?`, h('p', 'Its address and password are removed from the daemon.'), 'Delete the profile', async () => {
    await operate('DELETE', p.name);
    toast(`The profile ${lastStep(p.name)} is deleted.`);
    await refresh();
  });
  const describe = (p) => {
    const [kind, m, ssh, files] = [kinds[kindOf(p)], p[kindOf(p) + 'Profile'], p.forwardSshConnectivity, p.gcsProfile];
    return m ? [kind.name, [`${m.username}@${m.hostname}:${m.port ?? kind.port}${m.database ? '/' + m.database : ''}`, ssh && h('small.muted', 'through ' + ssh.hostname)]]
      : files ? ['Bucket', files.bucket + (files.rootPath ?? '')] : ['BigQuery', ''];
  };
  const row = (p, streams) => {
    const users = streams.filter((s) => s.profiles.includes(p.name));
    const act = (text, classes, work) => button(text, 'small.changes.' + classes, work, {'aria-label': `${text} ${lastStep(p.name)}`});
    return {
      key: p.name,
      cells: [
        [h('b', lastStep(p.name)), fromSettings(p) && h('small.muted', "From the daemon's settings")], ...describe(p),
        users.length === 0 ? h('span.muted', 'No stream') : users.map((s, i) => [i > 0 && ', ', h('a', {href: streamLink(s.id)}, s.display_name)]),
        [
          kindOf(p) && act('Test', '', () => test(p)),
          !fromSettings(p) && [kindOf(p) && act('Edit', '', () => profileDialog(p, refresh)), users.length === 0 && act('Delete', 'danger', () => remove(p))],
        ],
      ],
    };
  };
  const refresh = poll(async () => {
    const [profiles, {streams}] = await Promise.all([allProfiles(), overview()]);
    show(main, h('h1', 'Connection profiles'), h('div.card', !profiles.length
      ? empty('No profiles yet', 'A profile says how to reach a source or a destination. Creating a stream makes both.', h('a.button.primary.changes', {href: '#/new'}, 'Create a stream'))
      : table(['Profile', 'Kind', 'Address', 'Used by', '>'], profiles.map((p) => row(p, streams)))));
  });
}
