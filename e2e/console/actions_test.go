package console_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"millrace/e2e/harness"
)

func TestVerifyIsAJobOfTheDaemon(t *testing.T) {
	needBrowser(t)
	db := harness.MySQL(t, true)
	db.Exec("CREATE TABLE large (id INT PRIMARY KEY, n INT) SELECT n id, n FROM %s; CREATE TABLE small (id INT PRIMARY KEY)", harness.Numbers(1000))
	b := openShop(db, "", "--verify-rows-per-second=300", "--backfill-chunk-rows=50")
	b.sees("2 of 2")
	db.Exec("SET sql_log_bin = 0; UPDATE large SET n = -1 WHERE id = 17; SET sql_log_bin = 1")
	b.press("Verify all")
	b.sees("Comparing with the source")
	b.look("verifying")
	b.press("Cancel verification")
	b.sees("The last verification did not finish: it was cancelled")

	const found = `id = "17": n is "-1" in the source and "17" in the replica`
	b.press("Verify app.large")
	b.sees("0 of 2 tables proved equal", found)
	b.press("Verify app.small")
	b.sees("1 of 2 tables proved equal", found)
	b.Stop()
	b.Restart()
	b.act(chromedp.Reload())
	b.sees("1 of 2 tables proved equal", found)

	b.press("Repair app.large")
	b.sees("Repairing")
	b.press("Streams")
	b.AwaitRows("shop", "SELECT n FROM app.large WHERE id = 17", "-1")
	b.press("shop")
	b.sees("2 of 2 tables proved equal", "repaired")

	b.press("Verify all")
	b.sees("Comparing with the source")
	b.Kill()
	b.Restart()
	b.sees("The last verification did not finish: it was interrupted")
	b.Stop()
}

func TestActionsAnswer(t *testing.T) {
	needBrowser(t)
	db := harness.MySQL(t, true)
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY) SELECT n id FROM %s", harness.Numbers(2000))
	b := openShop(db, `, "labels": {"millrace-backfill-rows-per-second": "1", "millrace-backfill-chunk-rows": "10"}`)
	b.press("Stop backfill app.t")
	b.sees("1 stopped backfill")
	b.look("stopped-backfill")
	b.press("Streams")
	b.sees("1 stopped backfill", "Need attention\n1")

	// The second click comes once the button says Resume.
	b.press("shop")
	b.focus("Pause")
	b.until("document.activeElement.dispatchEvent(new MouseEvent('click', {detail: 1}))")
	b.focus("Resume")
	b.until("document.activeElement.dispatchEvent(new MouseEvent('click', {detail: 2}))")

	b.press("Backfill app.t", "Start the backfill")
	b.sees("will begin once the stream runs")
	b.seesRow("app.t waiting a backfill was asked for Waits for the stream to run")
	b.look("waiting-backfill")
	if state := b.Summary("shop").Status.State; state != "paused" {
		t.Errorf("after a double click on Pause the stream is %s", state)
	}
	b.press("Resume")
	b.seesRow("app.t backfilling")
	b.Stop()
}

func TestReadOnlyConsole(t *testing.T) {
	needBrowser(t)
	db := harness.MySQL(t, true)
	db.Exec(shop)
	b := openShop(db, "")
	b.sees("2 of 2", "Verify all")
	b.act(chromedp.Navigate(strings.TrimSpace(b.Do("console", "--read-only").Stdout)))
	b.sees("read-only")
	b.press("shop")
	b.sees("app.items")
	b.lacks("Pause", "Verify", "Delete", "Backfill")
	b.look("read-only")
	b.press("Query", "app.items")
	b.sees("1 row")
	b.Stop()
}
