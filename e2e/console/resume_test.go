package console_test

import (
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"millrace/e2e/harness"
	"millrace/internal/mysqltest"
)

func TestWizardSurvivesBackAndAReload(t *testing.T) {
	w := openWizard(t, shop+sessions)
	w.press("sessions")
	w.leaveOut("card")
	w.continueToValidation()
	w.sees("checks have passed")
	w.until("!history.back()")
	w.sees("Where do the changes go?")
	w.press("Connection profiles")
	w.sees("No profiles yet")
	if _, err := os.Stat(w.Path("api.json")); err == nil {
		t.Error("an unfinished wizard has stored something")
	}

	w.until("!history.back()")
	w.sees("Where do the changes go?")
	if w.holds("JSON.stringify(sessionStorage).includes('" + mysqltest.Password + "')") {
		t.Error("the browser has stored the password")
	}
	w.act(chromedp.Reload())
	w.sees("Type “Password” again")
	w.look("wizard-reloaded")
	w.fill("Password", mysqltest.Password)
	w.press("Test and continue")
	w.sees("Without card")
	w.create("replicates 2 tables", "app.orders Without card", "app.sessions Left out")
	w.expectReplica("app.items {'id': 2}", "app.orders {'id': 1}")
}

// loseReply has the next request whose address has some text reach the daemon, and its answer get lost.
func (b *browser) loseReply(text string) {
	b.until(`(() => {
		const real = fetch;
		return window.fetch = async (url, options) => {
			const response = await real(url, options);
			if (!url.includes('` + text + `')) return response;
			window.fetch = real;
			throw new TypeError('lost');
		};
	})()`)
}

func TestWizardGoesOnAfterLostReplies(t *testing.T) {
	w := openWizard(t, shop)
	w.leaveOut("card")
	w.press("Back")
	w.loseReply("discover")
	w.press("Test and continue")
	w.sees("The daemon does not answer")
	w.press("Test and continue")
	w.sees("Which tables and columns")
	w.continueToValidation()
	w.sees("checks have passed")
	w.loseReply("force=true")
	w.press("Create and start")
	w.sees("press the button again")
	w.press("Create and start")
	w.sees("Tables streaming")
	if profiles := w.OK("GET", "/connectionProfiles", ""); strings.Count(profiles, "connectionProfiles/") != 2 {
		t.Errorf("the profiles are %s", profiles)
	}
	w.expectReplica("app.items {'id': 2}", "app.orders {'id': 1}")
}

func TestWizardCreatesTheStreamAfterItIsLeft(t *testing.T) {
	w := openWizard(t, shop)
	w.leaveOut("card")
	w.continueToValidation()
	w.sees("checks have passed")
	w.until(`(document.querySelector('[value=RUNNING]').click(), location.hash = '#/profiles')`)
	w.sees("The stream Shop is created and started", "shop-source")

	w.press("Streams", "Create a stream")
	w.fillSource(w.db, mysqltest.User, mysqltest.Password)
	w.press("Test and continue")
	w.sees("The id shop is taken by another stream")
	w.expectReplica("app.items {'id': 2}", "app.orders {'id': 1}")
}

// skipToValidation takes the defaults of the steps after the first.
func (b *browser) skipToValidation() {
	b.T.Helper()
	for _, step := range []string{"Which tables and columns", "Follow changes only", "Where do the changes go?"} {
		b.sees(step)
		b.press("Continue")
	}
	b.sees("Is everything in place?")
}

func (b *browser) cannotCreate(causes ...string) {
	b.T.Helper()
	b.sees(causes...)
	b.until("[...document.querySelectorAll('button[value]')].every((button) => button.disabled)")
}

func TestWizardRefusesANarrowAccount(t *testing.T) {
	needBrowser(t)
	db := harness.OwnMySQL(t, true)
	db.Exec(shop + `CREATE DATABASE other; CREATE USER narrow@'127.0.0.1' IDENTIFIED BY 'pw';
		GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO narrow@'127.0.0.1'; GRANT SELECT ON other.* TO narrow@'127.0.0.1'`)
	b := open(harness.Serve(t))
	b.press("Create a stream")
	b.fillSource(db, "narrow", "pw")
	b.press("Test and continue")
	b.skipToValidation()
	b.cannotCreate("the account can see no table")

	db.Exec("GRANT SELECT ON app.* TO narrow@'127.0.0.1'")
	b.until("!history.go(-4)")
	b.press("Test and continue")
	b.skipToValidation()
	b.cannotCreate("the account may read only some", "pick the tables under “Those that I choose”")
	b.look("wizard-narrow")

	b.until("!history.go(-3)")
	b.press("Those that I choose")
	b.skipToValidation()
	b.sees("All checks have passed")
}

func TestWizardRefusesASlotInUse(t *testing.T) {
	needBrowser(t)
	db := harness.Postgres(t)
	db.Exec("CREATE TABLE t (id int PRIMARY KEY)")
	other := harness.NewReplica(t, db, "--replication-slot=theirs").Start()
	b := open(harness.Serve(t))
	b.press("Create a stream")
	b.fillPostgresSource(db)
	b.press("Test and continue")
	b.fill("Replication slot", "theirs")
	b.skipToValidation()
	b.cannotCreate("is using the slot theirs", "leave “Replication slot” out")
	other.Stop()
}

func (b *browser) fillPostgresSource(db harness.Source) {
	b.T.Helper()
	host, port, _ := strings.Cut(db.Addr(), ":")
	b.choose("Kind", "postgresql")
	b.fillAll(map[string]string{"Stream name": "Shop", "Host": host, "Port": port, "User": mysqltest.User, "Password": mysqltest.Password, "Database": "shop"})
}
