package console_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"millrace/e2e/harness"
	"millrace/internal/mysqltest"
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
		(e.ariaLabel ?? e.labels?.[0]?.innerText ?? e.innerText).split('\n')[0].trim() === %q && e.checkVisibility() && e.tabIndex >= 0 && !e.ariaBusy &&
		(e.focus(), document.activeElement === e))`, name))
}

// press uses the keyboard, as all here does.
func (b *browser) press(names ...string) {
	b.T.Helper()
	for _, name := range names {
		b.focus(name)
		b.act(chromedp.KeyEvent(map[bool]string{false: kb.Enter, true: " "}[b.holds("document.activeElement.tagName === 'INPUT'")]))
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

func TestConsole(t *testing.T) {
	needBrowser(t)
	const markup = "<img src=x onerror=alert(1)>"
	db := harness.OwnMySQL(t, true)
	db.Exec("CREATE TABLE orders (id INT PRIMARY KEY, total DECIMAL(9, 2), card CHAR(4)) SELECT n id, n / 4 total, '4242' card FROM %s; CREATE TABLE sessions LIKE orders;"+
		"CREATE TABLE `<script>` (id INT PRIMARY KEY, `<b>` TEXT); INSERT INTO `<script>` VALUES (1, '%s')", harness.Numbers(1000), markup)
	b := browse(harness.Serve(t))
	inert := func() {
		t.Helper()
		b.until("!document.querySelector('body script, img')")
	}
	b.act(chromedp.Navigate("http://" + b.Address))
	b.fill("Token", "wrong"+kb.Enter)
	b.sees("That is not the token")
	b.look("door")
	b.fill("Token", harness.Token+kb.Enter)
	b.sees("No streams yet")
	b.look("empty")

	host, port, _ := strings.Cut(db.Address, ":")
	b.press("Create a stream")
	for name, text := range map[string]string{"Stream name": "Shop", "Host": host, "Port": port, "User": mysqltest.User, "Password": "wrong"} {
		b.fill(name, text)
	}
	b.press("Test and continue")
	b.sees("refused the user or password")
	b.look("wizard-source")
	b.fill("Password", mysqltest.Password+kb.Enter)
	b.press("Those that I choose", "sessions", "Columns of app.orders", "card")
	b.look("wizard-columns")
	b.press("Apply")
	b.sees("Without card", "<script>", "2 of 3 tables")
	inert()
	b.look("wizard-tables")
	b.press("Continue")
	b.sees("Follow changes only")
	b.look("wizard-backfill")
	b.press("Continue")
	b.fill("Seconds between files", "0.5")
	b.look("wizard-destination")
	db.Exec("SET GLOBAL binlog_format = STATEMENT")
	b.press("Continue")
	b.sees("Fix: ", "binlog_format")
	b.look("wizard-invalid")
	db.Exec("SET GLOBAL binlog_format = ROW")
	b.press("Validate again")
	b.sees("checks have passed")
	b.look("wizard-valid")
	b.press("Create")
	b.sees("not started")
	b.look("not-started")
	b.press("Start")
	b.sees("2 of 2", "app.<script>")
	inert()

	db.Exec("UPDATE orders SET total = 0 WHERE id <= 123")
	b.until("[...document.querySelectorAll('tr')].some((row) => /app.orders\\s+streaming\\s+123\\s/.test(row.innerText))")
	b.AwaitRows("shop", "SELECT COLUMNS('^[a-z]') FROM app.orders WHERE id = 1", "1,0.00")
	db.Exec("SET sql_log_bin = 0; UPDATE `<script>` SET `<b>` = 'drifted'; SET sql_log_bin = 1")
	b.press("Verify all")
	b.sees("1 of 2 tables proved equal", markup, "differs")
	inert()
	b.look("drift")
	b.press("Repair app.<script>")
	b.sees("1 of 1 table proved equal", "repaired")
	b.AwaitRows("shop", `SELECT #2 FROM app."<script>"`, "drifted")
	b.press("Close", "Backfill app.orders", "Start the backfill")
	b.AwaitRows("shop", "SELECT count(*) FROM app_log.orders_log WHERE _metadata_read_method LIKE '%backfill%'", "2000")
	db.Exec("ALTER TABLE orders ADD note TEXT; UPDATE `<script>` SET `<b>` = '%s'", markup)
	b.press("Schema changes")
	b.sees("Altered in place", "a backfill was asked for")
	b.look("events")

	b.press("Query")
	b.fill("SQL", "SELECT nothing")
	b.press("Run")
	b.sees("Binder Error")
	b.look("query-error")
	b.AwaitRows("shop", `SELECT #2 FROM app."<script>"`, markup)
	b.fill("SQL", `FROM app."<script>"`)
	b.press("Run")
	b.sees(markup, "1 row")
	inert()
	b.look("query")

	b.press("Files")
	b.sees("app_orders/")
	b.look("files")
	b.until(`document.querySelector('table.values') || document.querySelector('tbody a')?.click()`)
	b.sees(markup)
	inert()
	b.look("file")

	b.press("Dead letters")
	b.sees("No dead letters")
	b.look("no-letters")
	b.press("Pause")
	b.sees("paused")
	b.press("Resume")
	b.sees("running")
	b.press("Connection profiles", "Test")
	b.sees("Connected.", "shop-destination")
	b.look("profiles")

	db.Stop(syscall.SIGKILL)
	b.press("Streams")
	b.sees("retrying")
	b.look("overview-failing")
	b.press("Shop")
	b.sees("Tables streaming")
	b.look("stream-failing")
	b.press("Delete", "Delete the stream")
	b.sees("No streams yet")
	b.Stop()
	b.sees("The daemon does not answer")
	b.look("gone")
}

func TestConsoleWithPostgres(t *testing.T) {
	needBrowser(t)
	db := harness.Postgres(t)
	db.Exec("CREATE TABLE orders (id int PRIMARY KEY, card text); CREATE TABLE notes (n int); CREATE TABLE sessions (id int PRIMARY KEY); INSERT INTO orders VALUES (1, '4111')")
	b := browse(harness.Serve(t))
	b.act(chromedp.Navigate("http://" + b.Address + "/#token=" + harness.Token))
	host, port, _ := strings.Cut(db.Addr(), ":")
	b.press("Create a stream")
	b.focus("Kind")
	b.act(chromedp.KeyEvent("P"))
	for name, text := range map[string]string{"Stream name": "Shop", "Host": host, "Port": port, "User": mysqltest.User, "Password": mysqltest.Password, "Database": "shop"} {
		b.fill(name, text)
	}
	b.look("postgres-source")
	b.press("Test and continue", "Those that I choose", "sessions", "Columns of app.orders", "card", "Apply")
	b.sees("Without card", "3 tables in 1 schema")
	b.look("postgres-tables")
	b.press("Continue")
	b.sees("Follow changes only")
	b.press("Continue")
	b.fill("Seconds between files", "0.5")
	b.press("Continue")
	b.sees("checks have passed", "replicates 2 tables", "Without card", "Left out")
	b.press("Create and start")
	b.sees("1 of 2", "REPLICA IDENTITY FULL", "Log retained")
	b.AwaitRows("shop", "SELECT COLUMNS('^[a-z]') FROM app.orders", "1")
	b.look("postgres-stream")
	b.press("Delete", "Delete the stream")
	b.sees("No streams yet")
	db.Expect("SELECT count(*) FROM pg_replication_slots", "0")
	b.press("Connection profiles", "Test")
	b.sees("1 schema with tables", "PostgreSQL")
	b.Stop()
}

func TestConsoleReplaysALetter(t *testing.T) {
	needBrowser(t)
	db := harness.MySQL(t, true)
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	s := harness.Serve(t, "--source", db.URL())
	s.AwaitRows("default", "SELECT count(*) FROM app.t", "0")
	s.Stop()
	db.Exec("INSERT INTO t VALUES (1), (2)")
	s.Sync("--only=capture")
	file := s.Files()[0]
	harness.Must(t, os.Rename(s.Path("bucket", file), s.Path("bucket/kept.avro")))
	s.Restart()
	b := browse(s)
	b.act(chromedp.Navigate(strings.TrimSpace(s.Do("console").Stdout)))
	b.until("location.hash === ''")
	b.press("default", "Dead letters 1")
	b.sees("does not have the file")
	b.look("letters")
	b.press("Inspect")
	b.focus("Its record, which you may mend")
	b.look("letter")
	b.until(fmt.Sprintf("document.activeElement.value = document.activeElement.value.replace(%q, 'kept.avro')", file))
	b.press("Replay")
	b.sees("No dead letters")
	s.AwaitRows("default", "SELECT count(*) FROM app_log.t_log WHERE _metadata_read_method = 'mysql-cdc-binlog'", "2")
	s.Stop()
}

// However many there are, a page of them is in the document.
func TestConsoleWithManyTables(t *testing.T) {
	needBrowser(t)
	db := harness.OwnMySQL(t, true, "--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0", "--innodb-file-per-table=OFF")
	for i := range 5000 {
		db.Exec("CREATE TABLE t%04d (id INT PRIMARY KEY)", i)
	}
	b := browse(harness.Serve(t, "--source", db.URL(), "--only=capture", "--backfill=none"))
	small := func() {
		t.Helper()
		b.until("document.querySelectorAll('*').length < 2000")
	}
	b.act(chromedp.Navigate("http://" + b.Address + "/#token=" + harness.Token))
	b.press("default")
	b.sees("1 to 50 of 5,000")
	b.press("Next")
	b.sees("51 to 100 of 5,000", "app.t0050")
	small()
	b.fill("Filter tables", "t4999")
	b.until("document.querySelectorAll('tbody tr').length === 1 && document.activeElement.value === 't4999'")
	b.look("many")
	b.CreateProfiles(db)
	b.press("Streams", "Create a stream")
	b.fill("Stream name", "Many")
	b.until("Object.assign(document.querySelector('[name=profile]'), {selectedIndex: 1}).dispatchEvent(new Event('change', {bubbles: true}))")
	b.press("Test and continue", "Those that I choose")
	b.sees("5,000 of 5,000 tables")
	small()
	b.Stop()
}
