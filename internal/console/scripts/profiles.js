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

const discover = async (name, ask) =>
  renamed(await send('POST', parent + '/connectionProfiles:discover', {connectionProfileName: name, ...ask}), commonNames).mysqlRdbms?.mysqlDatabases ?? [];

const schemaWord = (kind) => kind === 'mysql' ? 'database' : 'schema';

function profilesPage(main) {
  const test = async (p) => toast(`Connected. It has ${plural((await discover(p.name)).length, schemaWord(kindOf(p)))} with tables.`);
  const password = (p) => dialog('Change the password of ' + lastStep(p.name),
    field('Password', 'password', {type: 'password', required: true, autocomplete: 'new-password'}, 'It is tested first. The streams that use it then reconnect.'), 'Save',
    (form) => operate('PATCH', `${p.name}?updateMask=${kindOf(p)}Profile.password`, {[kindOf(p) + 'Profile']: valuesOf(form)}));
  const remove = (p) => dialog(`Delete ${lastStep(p.name)}?`, h('p', 'A profile that a stream uses cannot be deleted.'), 'Delete the profile', async () => {
    await operate('DELETE', p.name);
    await refresh();
  });
  const describe = (p) => {
    const [kind, m, ssh, files] = [kinds[kindOf(p)], p[kindOf(p) + 'Profile'], p.forwardSshConnectivity, p.gcsProfile];
    return m ? [kind.name, [`${m.username}@${m.hostname}:${m.port ?? kind.port}${m.database ? '/' + m.database : ''}`, ssh && h('small.muted', 'through ' + ssh.hostname)]]
      : files ? ['Bucket', files.bucket + (files.rootPath ?? '')] : ['BigQuery', ''];
  };
  const refresh = poll(async () => {
    const profiles = await allProfiles();
    show(main, h('h1', 'Connection profiles'), h('div.card', !profiles.length
      ? empty('No profiles yet', 'A profile says how to reach a source or a destination. Creating a stream makes both.', h('a.button.primary', {href: '#/new'}, 'Create a stream'))
      : table(['Profile', 'Kind', 'Address', '>'], profiles.map((p) => ({
        key: p.name,
        cells: [[h('b', lastStep(p.name)), fromSettings(p) && h('small.muted', "From the daemon's settings")], ...describe(p), [
          kindOf(p) && button('Test', 'small', () => test(p)),
          !fromSettings(p) && [kindOf(p) && button('Change password', 'small', () => password(p)), button('Delete', 'small.danger', () => remove(p))],
        ]],
      })))));
  });
}
