package console_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"millrace/e2e/harness"
)

var (
	chromium    = flag.String("chromium", "", "the browser; without it the tests are skipped")
	screenshots = flag.String("screenshots", "", "a folder for pictures of the console's pages")
)

// browser fails its test if a page throws, breaks its policy, or asks anyone but the daemon for anything.
type browser struct {
	*harness.Service
	ctx    context.Context
	mu     sync.Mutex
	faults []string
}

func needBrowser(t *testing.T) {
	if *chromium == "" {
		t.Skip("make check-console runs this")
	}
	t.Parallel()
}

func browse(s *harness.Service) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(*chromium), chromedp.DisableGPU, chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(harness.Timeout),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	b := &browser{Service: s, ctx: ctx}
	s.T.Cleanup(func() {
		if s.T.Failed() {
			text, _ := chromedp.Run(ctx, chromedp.Evaluate[string]("document.body.innerText"))
			s.T.Logf("the page:\n%.3000s", text)
		}
		cancel()
		if release(); len(b.faults) > 0 {
			s.T.Errorf("the browser reports %q", b.faults)
		}
	})
	harness.Must(s.T, chromedp.Listen(ctx, func(event any) {
		b.mu.Lock()
		defer b.mu.Unlock()
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			b.faults = append(b.faults, e.ExceptionDetails.Exception.Description)
		case *log.EventEntryAdded:
			if e.Entry.Level == "error" && e.Entry.Source != "network" {
				b.faults = append(b.faults, e.Entry.Text)
			}
		case *network.EventRequestWillBeSent:
			if url := e.Request.URL; !strings.HasPrefix(url, "http://"+s.Address+"/") && !strings.HasPrefix(url, "data:") || strings.Contains(url, harness.Token) {
				b.faults = append(b.faults, "a request for "+url)
			}
		}
	}))
	return b
}

func (b *browser) act(actions ...chromedp.Action[chromedp.Void]) {
	b.T.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Timeout)
	defer cancel()
	harness.Must(b.T, chromedp.Do(ctx, actions...))
}

// holds is false too while a page is being loaded.
func (b *browser) holds(script string) bool {
	holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+script+")"))
	return holds
}

func (b *browser) until(script string) {
	b.T.Helper()
	b.Await(script, func() bool { return b.holds(script) })
}

func (b *browser) sees(texts ...string) {
	b.T.Helper()
	for _, text := range texts {
		b.until(fmt.Sprintf("document.body.innerText.includes(%q)", text))
	}
}

// focus moves to the visible control with a name, which a keyboard must be able to reach.
func (b *browser) focus(name string) {
	b.T.Helper()
	b.until(fmt.Sprintf(`[...(document.querySelector('dialog') ?? document).querySelectorAll('a, button, input, select, textarea')].some((e) =>
		!e.disabled && (e.ariaLabel ?? e.labels?.[0]?.innerText ?? e.innerText).split('\n')[0].trim() === %q && e.checkVisibility() && e.tabIndex >= 0 && !e.ariaBusy &&
		(e.focus(), document.activeElement === e))`, name))
}

// press uses the keyboard, as all here does. After a link it waits for the next page, since the one that is left may have the same controls.
func (b *browser) press(names ...string) {
	b.T.Helper()
	for _, name := range names {
		b.focus(name)
		leaves := b.holds("document.activeElement.hash && document.activeElement.hash !== location.hash && (window.pageLeft = document.querySelector('main'))")
		b.act(chromedp.KeyEvent(map[bool]string{false: kb.Enter, true: " "}[b.holds("document.activeElement.tagName === 'INPUT'")]))
		if leaves {
			b.until("!window.pageLeft?.isConnected")
		}
	}
}

func (b *browser) fill(name, text string) {
	b.T.Helper()
	b.focus(name)
	b.until("!document.activeElement.select()")
	b.act(chromedp.KeyEvent(text))
}

// look checks that the page fits a narrow window, and pictures it in both.
func (b *browser) look(name string) {
	b.T.Helper()
	for _, width := range []int64{380, 1280} {
		if b.act(chromedp.EmulateViewport(width, 760)); !b.holds("document.documentElement.scrollWidth <= innerWidth") {
			b.T.Errorf("%s is wider than %d pixels", name, width)
		}
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			harness.Must(b.T, err)
			harness.Must(b.T, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", name, width)), picture, 0o600))
		}
	}
}

// open starts a browser on a daemon's first page.
func open(s *harness.Service) *browser {
	b := browse(s)
	b.act(chromedp.Navigate("http://" + s.Address + "/#token=" + harness.Token))
	return b
}

// choose picks an option of a list by its value.
func (b *browser) choose(name, value string) {
	b.T.Helper()
	b.focus(name)
	b.until(fmt.Sprintf(`(document.activeElement.value = %q, ['input', 'change'].every((type) => document.activeElement.dispatchEvent(new Event(type, {bubbles: true}))))`, value))
}

func (b *browser) fillAll(texts map[string]string) {
	b.T.Helper()
	for name, text := range texts {
		b.fill(name, text)
	}
}

// lacks waits until the page has none of some texts.
func (b *browser) lacks(texts ...string) {
	b.T.Helper()
	for _, text := range texts {
		b.until(fmt.Sprintf("!document.body.innerText.includes(%q)", text))
	}
}

// seesRow waits for a table's row whose text matches a regular expression.
func (b *browser) seesRow(form string) {
	b.T.Helper()
	b.until(fmt.Sprintf(`[...document.querySelectorAll('tr')].some((row) => new RegExp(%q).test(row.innerText.replace(/\s+/g, ' ')))`, form))
}

// fillSource fills the wizard's first step for a MySQL server.
func (b *browser) fillSource(db harness.Source, user, password string) {
	b.T.Helper()
	host, port, _ := strings.Cut(db.Address, ":")
	b.fillAll(map[string]string{"Stream name": "Shop", "Host": host, "Port": port, "User": user, "Password": password})
}

// openShop creates the stream shop through the API, with more fields, and goes to its page.
func openShop(db harness.Source, more string, args ...string) *browser {
	s := harness.Serve(db.T, args...)
	s.CreateProfiles(db)
	s.OK("POST", "/streams?streamId=shop", harness.StreamDefinition("shop", "", `"backfillAll": {}, "state": "RUNNING"`+more))
	b := open(s)
	b.press("shop")
	b.sees("Tables streaming")
	return b
}
