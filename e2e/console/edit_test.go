package console_test

import (
	"strings"
	"testing"

	"millrace/e2e/harness"
	"millrace/internal/mysqltest"
)

func (b *browser) reopenSettings() {
	b.T.Helper()
	b.press("Tables")
	b.sees("Tables streaming")
	b.press("Settings")
}

func TestEditAStream(t *testing.T) {
	needBrowser(t)
	db := harness.MySQL(t, true)
	db.Exec(`CREATE TABLE orders (id INT PRIMARY KEY, tenant INT, card TEXT); INSERT INTO orders VALUES (1, 7, 'a'), (2, 8, 'b');
		CREATE TABLE items (id INT PRIMARY KEY); CREATE TABLE notes (id INT PRIMARY KEY)`)
	b := openShop(db, `, "labels": {"team": "sales"}`)
	b.sees("3 of 3")
	b.press("Settings", "Those that I choose", "notes", "Columns, filter and mode of app.orders", "card")
	b.fill("Row filter", "tenant = 7")
	b.press("Apply", "Columns, filter and mode of app.items")
	b.choose("Mode", "history")
	b.press("Apply")
	b.fill("Time between merges", "soon")
	b.press("Save")
	b.sees("“Time between merges” must be")
	b.lacks("labels.", "merge_interval")
	b.look("settings-invalid")
	b.fill("Time between merges", "200ms")
	b.press("Save")
	b.sees("The changes are saved", "Without card. Rows where tenant = 7", "Mode: history")
	b.look("settings")
	b.AwaitRows("shop", "SELECT COLUMNS('^[a-z]') FROM app.orders", "1,7")
	b.AwaitRows("shop", "SELECT count(_metadata_valid_from) FROM app.items", "0")
	harness.Contains(t, b.OK("GET", "/streams/shop", ""), "sales", "200ms")

	b.press("Tables")
	b.seesRow("app.notes excluded")
	b.press("app.orders")
	b.sees("Rows where tenant = 7")
	b.seesRow("card text left out")
	b.look("columns")
	b.press("Close", "Settings", "Columns, filter and mode of app.items")
	b.choose("Mode", "merged")
	b.press("Apply", "Save")
	b.sees("Nothing was saved", "app.items cannot change its “Mode”")

	// A table that is unticked keeps its filter, its mode and its private columns.
	b.reopenSettings()
	b.press("orders", "items", "notes", "Save")
	b.sees("The changes are saved")
	b.press("Tables")
	b.seesRow("app.orders excluded")
	b.press("Settings", "orders", "notes", "Save")
	b.sees("Without card. Rows where tenant = 7")
	b.Await("orders is streaming again", func() bool { return b.Status().Table("app.orders").State == "streaming" })

	b.reopenSettings()
	b.focus("Save")
	b.OK("PATCH", "/streams/shop?updateMask=sourceConfig.mysqlSourceConfig.maxConcurrentBackfillTasks", `{"sourceConfig": {"mysqlSourceConfig": {"maxConcurrentBackfillTasks": 2}}}`)
	b.press("Save")
	b.sees("The stream was changed elsewhere")

	// The rules for a table's old name keep its rows and its columns private, so an edit must not lose them.
	db.Exec("RENAME TABLE orders TO sales")
	b.AwaitRows("shop", "SELECT COLUMNS('^[a-z]') FROM app.sales", "1,7")
	b.reopenSettings()
	b.press("notes", "Save")
	b.sees("The changes are saved")
	db.Exec("INSERT INTO sales VALUES (3, 7, 'PRIVATE'), (4, 8, 'PRIVATE')")
	b.AwaitRows("shop", "SELECT COLUMNS('^[a-z]') FROM app.sales ORDER BY id", "1,7", "3,7")
	b.Stop()
	b.HidesPrivateValues()
}

func TestEditAProfile(t *testing.T) {
	needBrowser(t)
	db := harness.OwnMySQL(t, true)
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY); CREATE USER other@'127.0.0.1' IDENTIFIED BY 'first'; GRANT %s ON *.* TO other@'127.0.0.1'", mysqltest.Grants)
	b := openShop(db, "")
	b.press("Connection profiles")
	b.seesRow("^db MySQL .* shop")
	b.press("Edit db")
	b.fillAll(map[string]string{"Host": "localhost", "User": "other"})
	b.press("Save")
	b.sees("“Password” must be given again")
	nowhere, err := mysqltest.FreeAddress()
	harness.Must(t, err)
	_, closed, _ := strings.Cut(nowhere, ":")
	b.fillAll(map[string]string{"Password": "first", "Port": closed})
	b.press("Save")
	b.sees("no MySQL server answers")
	b.look("profile-failing")
	_, port, _ := strings.Cut(db.Address, ":")
	b.fill("Port", port)
	b.press("Save")
	b.sees("The connection of db is tested and saved", "other@localhost:"+port)

	db.Exec("DROP USER millrace@'127.0.0.1'; ALTER USER other@'127.0.0.1' IDENTIFIED BY 'second'; INSERT INTO t VALUES (1)")
	b.press("Edit db")
	b.fill("Password", "second")
	b.press("Save")
	b.sees("The password of db is tested and saved")
	db.Exec("INSERT INTO t VALUES (2)")
	b.AwaitRows("shop", "SELECT sum(id) FROM app.t", "3")
	b.Stop()
}
