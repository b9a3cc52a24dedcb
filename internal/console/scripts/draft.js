// What the user has typed and ticked in the wizard. It lasts as long as the tab, through a reload too.
// Passwords and keys are only in memory, since a browser may write its session storage to disk.

const secretFields = ['password', 'sshPassword', 'sshKey', 'clientKey'];

// forms has each step's values by name, and null for a secret that a reload has lost. sent is the id of a stream that may have been created.
const newDraft = () => ({forms: [], choices: newChoices(), sent: ''});

let wizardDraft = null;

function loadDraft() {
  const revive = (_, value) => value?.entriesOfMap ? new Map(value.entriesOfMap) : value;
  wizardDraft ??= JSON.parse(sessionStorage.getItem('draft'), revive) ?? newDraft();
  return wizardDraft;
}

function saveDraft() {
  const replace = (name, value) => value instanceof Map ? {entriesOfMap: [...value]} : secretFields.includes(name) && value ? null : value;
  if (wizardDraft) sessionStorage.setItem('draft', JSON.stringify(wizardDraft, replace));
}

function discardDraft() {
  wizardDraft = null;
  sessionStorage.removeItem('draft');
}

// keepForm gives a form the values that a draft has for it, and has the draft follow its changes.
function keepForm(form, values) {
  for (const [name, value] of Object.entries(values)) {
    if (form.elements[name]) form.elements[name].value = value ?? '';
  }
  form.addEventListener('input', ({target}) => {
    if (!target.name) return;
    values[target.name] = target.value;
    saveDraft();
  });
}

// lostSecret is a field of a form that must be typed again, if there is one.
const lostSecret = (form, values) => [...form.elements].find((e) => values[e.name] === null && !e.matches(':disabled'));
