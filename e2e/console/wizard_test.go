package console_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"millrace/e2e/harness"
	"millrace/internal/mysqltest"
)

// wizard is the browser in the wizard for a stream named shop.
// Each value that its test leaves out has the word PRIVATE, which must then be nowhere in the data directory.
type wizard struct {
	*browser
	db harness.Source
}

// openWizard runs a script on a new source, and goes to the wizard's list of tables.
func openWizard(t *testing.T, script string) wizard {
	needBrowser(t)
	db := harness.MySQL(t, true)
	db.Exec("%s", script)
	w := wizard{open(harness.Serve(t)), db}
	w.press("Create a stream")
	w.fillSource(db, mysqltest.User, mysqltest.Password)
	w.press("Test and continue", "Those that I choose")
	return w
}

// leaveOut unticks a column of app.orders.
func (w wizard) leaveOut(column string) {
	w.T.Helper()
	w.press("Columns, filter and mode of app.orders", column, "Apply")
	w.sees("Without " + column)
}

// returnAfter goes back to the first step, runs a script on the source, and comes to the list of tables again.
func (w wizard) returnAfter(script string) {
	w.T.Helper()
	w.press("Back")
	w.db.Exec("%s", script)
	w.press("Test and continue")
	w.sees("Which tables and columns")
}

// continueToValidation goes from the list of tables to the last step.
func (w wizard) continueToValidation() {
	w.T.Helper()
	w.press("Continue")
	w.sees("Follow changes only")
	w.press("Continue")
	w.fill("Time between files", "0.2s")
	w.press("Continue")
	w.sees("Is everything in place?")
}

// expectText does not end the test, so that a wrong page does not hide wrong data.
func (w wizard) expectText(selector string, parts ...string) {
	w.T.Helper()
	text, err := chromedp.Run(w.ctx, chromedp.Evaluate[string](fmt.Sprintf(`document.querySelector(%q)?.innerText.replace(/\s+/g, ' ') ?? ''`, selector)))
	harness.Must(w.T, err)
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.T.Errorf("%q is not in %s, which has %q", part, selector, text)
		}
	}
	if w.holds("document.querySelector('body script, img')") {
		w.T.Error("a name has become markup")
	}
}

// create goes through the remaining steps, checks the final selection, and starts the stream.
func (w wizard) create(selection ...string) {
	w.T.Helper()
	w.continueToValidation()
	w.sees("checks have passed")
	w.expectText("[aria-label=Selection]", selection...)
	w.look(strings.ReplaceAll(w.T.Name(), "/", "-"))
	w.press("Create and start")
	w.sees("Tables streaming")
}

// expectReplica stops the daemon. Each of the tables has one row, and is given with it, as in app.t {'id': 1}.
func (w wizard) expectReplica(tables ...string) {
	w.T.Helper()
	w.Await("every table is streaming", func() bool {
		var status harness.Status
		harness.Must(w.T, json.Unmarshal([]byte(w.OK("GET", "/streams/shop/status", "")), &status))
		return len(status.Tables) > 0 && !slices.ContainsFunc(status.Tables, func(t harness.TableStatus) bool { return t.State != "streaming" })
	})
	query := func(sql string) [][]string {
		return harness.ParseResult(w.T, w.Do("query", "--stream=shop", "--format=jsonl", sql).Stdout).Rows
	}
	var got []string
	for _, name := range query(`SELECT table_schema, table_name FROM information_schema.tables WHERE table_schema IN ('app', 'other') ORDER BY ALL`) {
		for _, row := range query(fmt.Sprintf(`SELECT r::VARCHAR FROM (SELECT COLUMNS('^[^_]|^_[^m]') FROM %q.%q) r`, name[0], name[1])) {
			got = append(got, name[0]+"."+name[1]+" "+row[0])
		}
	}
	if !slices.Equal(got, tables) {
		w.T.Fatalf("the replica has %q, want %q", got, tables)
	}
	w.Stop()
	w.HidesPrivateValues()
}

const shop = `CREATE TABLE orders (id INT PRIMARY KEY, card TEXT); INSERT INTO orders VALUES (1, 'PRIVATE');
	CREATE TABLE items (id INT PRIMARY KEY); INSERT INTO items VALUES (2);`

const sessions = "CREATE TABLE sessions (id INT PRIMARY KEY, token TEXT); INSERT INTO sessions VALUES (3, 'PRIVATE');"

func TestWizardKeepsChoicesWhenTablesChange(t *testing.T) {
	w := openWizard(t, shop+sessions)
	w.press("sessions")
	w.leaveOut("card")
	w.returnAfter(`CREATE TABLE added (id INT PRIMARY KEY); INSERT INTO added VALUES (4);
		CREATE DATABASE other; CREATE TABLE other.sessions LIKE sessions; INSERT INTO other.sessions SELECT * FROM sessions`)
	w.create("replicates 3 tables", "with all their columns, in app.", "app.orders Without card", "app.added All columns", "app.sessions Left out")
	w.expectReplica("app.added {'id': 4}", "app.items {'id': 2}", "app.orders {'id': 1}")
}

func TestWizardKeepsAColumnOutOfAllTables(t *testing.T) {
	w := openWizard(t, shop)
	w.leaveOut("card")
	w.press("All")
	w.expectText("main", "These columns stay left out: app.orders.card.")
	w.create("in every database", "app.orders Without card", "app.items All columns")
	w.expectReplica("app.items {'id': 2}", "app.orders {'id': 1}")
}

func TestWizardHoldsBackARenamedTable(t *testing.T) {
	for name, scope := range map[string]string{"all": "All", "some": "Those that I choose"} {
		t.Run(name, func(t *testing.T) {
			w := openWizard(t, shop)
			w.leaveOut("card")
			w.returnAfter("RENAME TABLE orders TO `<img src=x>`")
			w.press(scope)
			w.expectText("main", "no longer lists app.orders", "data that you left out: app.<img src=x>.")
			w.look("wizard-renamed-" + name)
			w.create("replicates 1 table.", "app.<img src=x> Left out", "app.orders Left out")
			w.expectReplica("app.items {'id': 2}")
		})
	}
}

func TestWizardRemembersATableThatReturns(t *testing.T) {
	w := openWizard(t, shop+"ALTER TABLE orders RENAME COLUMN card TO `<img src=x>`")
	w.leaveOut("<img src=x>")
	w.returnAfter("RENAME TABLE orders TO aside")
	w.returnAfter("RENAME TABLE aside TO orders")
	w.create("app.orders Without <img src=x>")
	w.expectReplica("app.items {'id': 2}", "app.orders {'id': 1}")
}

func TestWizardRefusesARenamedColumn(t *testing.T) {
	w := openWizard(t, shop)
	w.leaveOut("card")
	w.returnAfter("ALTER TABLE orders RENAME COLUMN card TO pan")
	w.continueToValidation()
	w.sees("app.orders.card is not on the source")
	w.until("[...document.querySelectorAll('button[value]')].every((button) => button.disabled)")

	for _, step := range []string{"Where do the changes go?", "Follow changes only", "Which tables and columns"} {
		w.press("Back")
		w.sees(step)
	}
	w.press("Columns, filter and mode of app.orders", "pan")
	w.expectText("dialog", "card Not on the source now")
	if w.T.Failed() {
		return
	}
	w.press("card", "Apply")
	w.create("app.orders Without pan")
	w.expectReplica("app.items {'id': 2}", "app.orders {'id': 1}")
}

func TestWizardTicksOnlyWhatTheFilterShows(t *testing.T) {
	for name, c := range map[string]struct{ first, filter, then, newTables string }{
		"select-all":      {"Select none", "items", "Select all", "New tables do not join"},
		"tick-database":   {"Select none", "items", "app", "New tables do not join"},
		"select-none":     {"Select all", "orders", "Select none", "New tables join"},
		"untick-database": {"Select all", "orders", "app", "New tables join"},
	} {
		t.Run(name, func(t *testing.T) {
			w := openWizard(t, shop)
			w.press(c.first)
			w.fill("Filter tables", c.filter)
			w.until("document.querySelectorAll('tr.inner').length === 1")
			w.press(c.then)
			if w.expectText("main", "1 of 2 tables"); w.holds("document.body.innerText.includes('0 of 2 tables')") {
				return // nothing is chosen, so there can be no stream
			}
			w.create("replicates 1 table.", c.newTables, "app.items All columns")
			w.expectReplica("app.items {'id': 2}")
		})
	}
}
