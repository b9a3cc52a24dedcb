// Deleting a stream, and the data that it leaves.

const erase = (id, localOnly) => send('DELETE', `deletedStreams/${encodeURIComponent(id)}?localOnly=${localOnly}`);

const dataWarning = 'This drops its replica and staging tables, and removes its files. It cannot be undone.';

function deleteDialog(s) {
  const content = [h('p', 'The stream stops, and is removed from the daemon.'), choice('Also delete its data', {type: 'checkbox', name: 'data'}, dataWarning)];
  const fallback = [
    'Delete it without reaching the source',
    'If that server still exists, drop the stream’s replication slot there yourself. Otherwise the server keeps its log until its disk is full.',
  ];
  dialogWithFallback(`Delete ${s.display_name}?`, content, 'Delete the stream', fallback, async (force, form) => {
    await operate('DELETE', `${s.name}?force=${force}`);
    try {
      if (form.elements.data.checked && (await send('GET', 'overview')).deleted.includes(s.id)) await erase(s.id, false);
      toast(`The stream ${s.display_name} is deleted${form.elements.data.checked ? ', with its data' : '. Its data stays'}.`);
    } catch (error) {
      toast(`The stream is deleted, but its data is not: ${error.message}`, 'bad');
    }
    location.hash = '#/';
  });
}

function eraseDialog(id, done = () => {}) {
  const fallback = ['Delete only the data on this machine', 'Tables in another warehouse, and files in another bucket, stay where they are.'];
  dialogWithFallback(`Delete the data of ${id}?`, h('p', dataWarning), 'Delete the data', fallback, async (localOnly) => {
    await erase(id, localOnly);
    toast(`The data of ${id} is deleted${localOnly ? ' from this machine' : ''}.`);
    await done();
  });
}

const deletedStreams = (ids, refresh) => ids.length > 0 && h('section.card.stack',
  h('h2', 'Deleted streams'), h('p.muted', 'Their files and replicas are still there, and are no longer updated.'),
  table(['Stream', '>'], ids.map((id) => ({
    key: id, cells: [h('b', id), button('Delete data', 'small.danger.changes', () => eraseDialog(id, refresh), {'aria-label': `Delete data of ${id}`})],
  }))));
