// Building and updating elements. A string among an element's children becomes text, never markup.

const liveProperties = ['onclick', 'onchange', 'oninput', 'onsubmit', 'onkeydown', 'checked', 'indeterminate'];

const nodesOf = (children) => children.flat(Infinity).filter((child) => child || child === 0);

// h makes an element from a tag with classes, such as 'div.card.stack', optional attributes and children.
function h(spec, ...children) {
  const [tag, ...classes] = spec.split('.');
  const element = tag === 'svg' || tag === 'path' ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (liveProperties.includes(name)) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(...nodesOf(children));
  return element;
}

// show gives an element new children. Those that are alike stay, so the focus and a selection do too.
function show(parent, ...children) {
  const wanted = nodesOf(children).map((child) => child instanceof Node ? child : new Text(child));
  [...parent.childNodes].slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) return parent.append(node);
    if (old.nodeName !== node.nodeName || old.dataset?.key !== node.dataset?.key) return old.replaceWith(node);
    if (old instanceof Text) return old.data === node.data || (old.data = node.data);
    for (const {name} of [...old.attributes]) if (!node.hasAttribute(name) && name !== 'aria-busy') old.removeAttribute(name);
    for (const {name, value} of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    for (const name of liveProperties) if (name in node) old[name] = node[name];
    show(old, [...node.childNodes]);
  });
}

let toastTimer;

function toast(text, tone = 'good') {
  const place = document.getElementById('toast');
  show(place, notice(text, tone));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show(place), tone === 'bad' ? 15000 : 4000);
}

// busy runs work for a button that takes no second press meanwhile, and keeps the focus.
async function busy(element, work, failed = (error) => toast(error.message, 'bad')) {
  if (element.hasAttribute('aria-busy')) return;
  element.setAttribute('aria-busy', 'true');
  try {
    await work();
  } catch (error) {
    if (error.name !== 'AbortError') failed(error);
  }
  element.removeAttribute('aria-busy');
}

// A button ignores the second click of a double click, by which time it may have become its opposite. One with data-repeats takes both.
function button(text, classes, work, attributes = {}) {
  const onclick = (event) => (event.detail < 2 || attributes['data-repeats']) && busy(event.currentTarget, work);
  return h('button.' + classes, {type: 'button', onclick, ...attributes}, text);
}

// dialog shows a form until it is closed. Its work gets the form, and keeps it open by throwing. With no verb it only shows its content.
function dialog(title, content, verb, work) {
  const failure = h('div.stack');
  const submit = verb && h('button.primary', verb);
  const onsubmit = (event) => {
    event.preventDefault();
    busy(submit, async () => { await work(form); element.close(); }, (error) => element.open ? show(failure, notice(error.message)) : toast(error.message, 'bad'));
  };
  const form = h('form.stack', {onsubmit}, h('h2', title), content, failure, h('div.row', button(verb ? 'Cancel' : 'Close', '', () => element.close()), submit));
  const element = h('dialog.card', {'aria-label': title}, form);
  element.addEventListener('close', () => element.remove());
  document.body.append(element);
  element.showModal();
}

// dialogWithFallback is for work that can be done in part. Once it has failed, a checkbox offers that, and the work is told whether it is ticked.
function dialogWithFallback(title, content, verb, [offer, hint], work) {
  const fallback = h('div', {hidden: true}, choice(offer, {type: 'checkbox', name: 'fallback'}, hint));
  dialog(title, [content, fallback], verb, async (form) => {
    try {
      await work(form.elements.fallback.checked, form);
    } catch (error) {
      fallback.hidden &&= Boolean(error.unanswered);
      throw error;
    }
  });
}
