package console_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"millrace/e2e/harness"
)

func TestQueryTab(t *testing.T) {
	needBrowser(t)
	db := harness.MySQL(t, true)
	db.Exec(`CREATE TABLE orders (id INT PRIMARY KEY, status TEXT) SELECT n id, IF(n %% 2, 'odd', 'even') status FROM %s;
		CREATE TABLE notes (id INT PRIMARY KEY, body TEXT); INSERT INTO notes VALUES (1, CONCAT(REPEAT('long ', 400), 'the end'))`, harness.Numbers(600))
	b := openShop(db, "")
	b.sees("2 of 2")
	b.press("Query", "Run")
	b.seesRow("app_log orders_log")
	b.press("app.notes")
	b.lacks("the end")
	b.press(strings.Repeat("long ", 9)[:43] + "…")
	b.sees("long the end")
	b.look("whole-value")
	b.press("Close")
	for sql, want := range map[string]string{
		"EXPLAIN FROM app.orders": "SEQ_SCAN", "PIVOT (SELECT status FROM app.orders) ON status": "even odd 300 300", "DELETE FROM app.orders": "read-only",
	} {
		b.fill("SQL", sql)
		b.press("Run")
		b.until(`document.body.innerText.replace(/\s+/g, ' ').includes('` + want + `')`)
	}

	b.fill("SQL", "SELECT sum(hash(n)) FROM range(1e12::BIGINT) t(n)")
	for range 5 { // one more than may run at once, so each must have ended
		b.press("Run")
		b.sees("Running for")
		b.look("query-running")
		b.press("Cancel")
		b.sees("The query was cancelled")
	}

	folder := t.TempDir()
	b.act(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: cdpbrowser.SetDownloadBehaviorBehaviorAllow, DownloadPath: folder})
		return err
	}))
	b.fill("SQL", "SELECT id, status FROM app.orders ORDER BY id")
	b.press("Run")
	b.sees("The first 500 rows")
	b.press("Download CSV")
	b.Await("the file has every row", func() bool {
		data, _ := os.ReadFile(filepath.Join(folder, "shop.csv"))
		return strings.HasPrefix(string(data), "id,status\n") && strings.Count(string(data), "\n") == 601
	})
	b.Stop()
}

func TestFilesAndTheChangesOfARow(t *testing.T) {
	needBrowser(t)
	for name, args := range map[string][]string{"avro": nil, "json": {"--file-format=json"}} {
		t.Run(name, func(t *testing.T) {
			db := harness.MySQL(t, true)
			db.Exec("CREATE TABLE orders (id INT, region CHAR(2), status TEXT, PRIMARY KEY (id, region)) SELECT n id, 'eu' region, 'new' status FROM %s", harness.Numbers(3000))
			b := open(harness.Serve(t, append(args, "--source", db.URL())...))
			b.AwaitRows("default", "SELECT count(*) FROM app.orders", "3000")
			db.Exec("UPDATE orders SET status = 'paid' WHERE id BETWEEN 2001 AND 2500")
			b.AwaitRows("default", "SELECT status FROM app.orders WHERE id = 2345", "paid")
			db.Exec("DELETE FROM orders WHERE id = 2345")
			b.AwaitRows("default", "SELECT count(*) FROM app.orders", "2999")

			b.press("default", "Files")
			b.until(`/Changes 1 [\d.]+ k?B Open .* Changes 500 [\d.]+ kB Open .* Backfill/.test(document.body.innerText.replace(/\s+/g, ' '))`)
			b.look("recent-files")
			b.fill("Table", "app.orders")
			b.fillAll(map[string]string{"id": "many", "region": "eu"})
			b.press("Find its changes")
			b.sees("that is not a value of the column id")
			b.fill("id", "2345")
			b.press("Find its changes")
			b.sees("3 changes in 3,501 rows")
			b.until(`/20\d\d-\S+ DELETE 2345 eu paid \S+ UPDATE-INSERT 2345 eu paid \S+ backfill 2345 eu new/.test(document.body.innerText.replace(/\s+/g, ' '))`)
			b.look("row-changes")
			b.press("DELETE")
			b.sees("All folders", "2345")
			b.Stop()
		})
	}
}
