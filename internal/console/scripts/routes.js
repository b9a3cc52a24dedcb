// The frame around the pages, and the way from an address to one.

const notFound = () => empty('There is no such page', 'Its stream may have been deleted.', h('a.button', {href: '#/'}, 'All streams'));

function start() {
  const menu = h('nav', {'aria-label': 'Sections'});
  document.body.replaceChildren(
    h('header.top', h('a.brand', {href: '#/'}, h('svg', {viewBox: '0 0 24 24', 'aria-hidden': 'true'}, h('path', {d: 'M2 8q5-5 10 0t10 0M2 16q5-5 10 0t10 0'})), 'Millrace'), menu,
      h('span.badge.reader', 'read-only')),
    h('main'), h('div', {id: 'toast', 'aria-live': 'polite'}));
  const route = async () => {
    leaving.abort();
    leaving = new AbortController();
    keepSettingNames = false;
    const [section = '', ...steps] = location.hash.split('/').slice(1).map(decodeURIComponent);
    const pages = {'': overviewPage, 'streams': streamPage, 'new': wizardPage, 'profiles': profilesPage};
    show(menu, [['', 'Streams'], ['profiles', 'Connection profiles']].map(([to, text]) =>
      h('a', {href: '#/' + to, 'aria-current': (to === 'profiles') === (section === 'profiles') && 'page'}, text)));
    const content = h('div.stack');
    const main = h('main', {tabindex: -1}, h('div.stack', {id: 'outage'}), content);
    document.querySelector('dialog')?.close();
    document.querySelector('main').replaceWith(main);
    document.title = 'Millrace';
    main.focus({preventScroll: true});
    try {
      if (Object.hasOwn(pages, section)) await pages[section](content, ...steps);
      else show(content, h('div.card', notFound()));
    } catch (error) {
      show(content, notice(error.message));
    }
  };
  addEventListener('hashchange', route);
  route();
}
