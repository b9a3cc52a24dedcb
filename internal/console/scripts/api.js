// The daemon's API. A page's requests end when it is left, but for those that change something.

const parent = 'projects/local/locations/local';

let leaving = new AbortController();

async function request(method, path, body, signal) {
  let response;
  try {
    response = await fetch('v1/' + path, {
      method, signal, headers: {Authorization: 'Bearer ' + sessionStorage.getItem('token')}, body: typeof body === 'string' ? body : JSON.stringify(body),
    });
  } catch (error) {
    throw error.name === 'AbortError' ? error : Object.assign(new Error('The daemon does not answer. What is shown may be out of date.'), {unanswered: true});
  }
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

const get = async (path, query = {}) => (await request('GET', path + '?' + new URLSearchParams(query), undefined, leaving.signal)).json();

const send = async (method, path, body) => (await request(method, path, body)).json();

// operate is send for a route that answers with an operation.
async function operate(method, path, body) {
  const operation = await send(method, path, body);
  if (operation.error) throw new Error(operation.error.message);
  return operation.response;
}

async function list(path, key) {
  const all = [];
  let pageToken = '';
  do {
    const page = await get(path, {pageSize: 1000, pageToken});
    all.push(...page[key] ?? []);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return all;
}

// poll runs work now and then every two seconds, while the page is looked at. It returns a way to run it sooner.
function poll(work) {
  const {signal} = leaving;
  let timer;
  const turn = async () => {
    if (signal.aborted) return;
    try {
      if (!document.hidden || !timer) await work();
      show(document.getElementById('outage'));
    } catch (error) {
      if (!signal.aborted) show(document.getElementById('outage'), notice(error.message));
    }
    clearTimeout(timer);
    if (!signal.aborted) timer = setTimeout(turn, 2000);
  };
  signal.addEventListener('abort', () => clearTimeout(timer));
  turn();
  return turn;
}

const samples = new Map();
let sampled = '';

// overview asks only for the samples that are new, and gives each stream all that are kept.
async function overview() {
  const all = await get('overview', {after: sampled});
  document.body.classList.toggle('read-only', all.read_only);
  for (const s of all.streams) {
    const known = samples.get(s.name) ?? [];
    const latest = Date.parse(known.at(-1)?.time ?? 0);
    s.samples = [...known, ...s.samples.filter((sample) => Date.parse(sample.time) > latest)].slice(-900);
    samples.set(s.name, s.samples);
    sampled = s.samples.at(-2)?.time ?? sampled;
  }
  return all;
}

// pattern matches one table, whatever its name holds.
const pattern = (t) => [t.schema, t.table].map((part) => part.replace(/[\\.*?, ]/g, '\\$&')).join('.');

function objectID(t) {
  return btoa(String.fromCharCode(...new TextEncoder().encode(t.schema + '\0' + t.table))).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');
}
