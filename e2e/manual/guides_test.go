package manual_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"millrace/e2e/harness"
	"millrace/internal/laketest"
	"millrace/internal/mysqltest"
	"millrace/internal/pgtest"
)

const docs = "../../docs/"

// The guides begin with all of the getting-started page, or with what it has before a heading.
const started, prepared = "getting-started.md", "getting-started.md#4. Check and start"

// before has the pages that come before each guide.
var before = map[string][]string{
	"postgresql-source.md": nil, "console.md": nil,
	"postgresql-warehouse.md": {prepared}, "iceberg.md": {prepared}, "combine.md": {prepared}, "recover.md": {prepared, "guides/postgresql-warehouse.md"},
	"change-settings.md": {started}, "repair-drift.md": {started}, "filters.md": {started}, "history.md": {started}, "monitoring.md": {started},
}

// needCloud are the guides that need a Google account.
var needCloud = []string{"bigquery.md", "migrating.md"}

func TestGuides(t *testing.T) {
	guides, err := os.ReadDir(docs + "guides")
	harness.Must(t, err)
	for _, guide := range guides {
		name := guide.Name()
		if slices.Contains(needCloud, name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			earlier, known := before[name]
			if !known {
				t.Fatal("the test does not know what comes before this guide")
			} else if name != "repair-drift.md" {
				harness.Slow(t)
			}
			t.Parallel()
			pages := append(slices.Clone(earlier), "guides/"+name)
			var text string
			for _, page := range pages {
				page, until, cut := strings.Cut(page, "#")
				own := harness.ReadText(t, docs+page)
				if cut {
					own, _, _ = strings.Cut(own, "## "+until)
				}
				text += own
			}
			newReader(t, text).follow(text)
		})
	}
}

// reader has the servers and the empty folder that a guide assumes.
type reader struct {
	*harness.Replica
	mysql, postgres harness.Source
	daemon          *harness.Daemon
	// places turns the manual's addresses and paths into the test's.
	places *strings.Replacer
}

func newReader(t *testing.T, text string) *reader {
	r := &reader{Replica: harness.NewReplica(t, harness.Source{Server: new(mysqltest.Server)})}
	r.Args, r.Env = nil, []string{"MILLRACE_ROTATION_INTERVAL=200ms", "MILLRACE_MERGE_INTERVAL=200ms"}
	console, err := mysqltest.FreeAddress()
	harness.Must(t, err)
	places := []string{"127.0.0.1:8080", console, "0.0.0.0:8443", console, "/mnt/safe", t.TempDir()}
	if strings.Contains(text, "on=mysql") {
		r.mysql = harness.OwnMySQL(t, true)
		r.mysql.Exec("DROP USER millrace@'127.0.0.1'")
		places = append(places, "127.0.0.1:3306", r.mysql.Addr())
	}
	if strings.Contains(text, "on=postgresql") {
		r.postgres = harness.OwnPostgres(t)
		r.postgres.Exec("CREATE TABLE public.orders (id int PRIMARY KEY); INSERT INTO public.orders VALUES (1)")
		r.runSQL("postgresql", "DROP ROLE millrace;\nALTER ROLE app RENAME TO shop_owner;")
		places = append(places, "127.0.0.1:5432", r.postgres.Addr())
	}
	certificate := harness.IssueCertificate(t, "millrace.internal", nil)
	r.places = strings.NewReplacer(append(places, "millrace-cert.pem", certificate.File, "millrace-key.pem", certificate.KeyFile)...)
	return r
}

// step is a block of code with the output that follows it, or a comment that stops the daemon.
var step = regexp.MustCompile("(?s)<!-- Ctrl-C -->|```(\\w+) ?([^\n]*)\n(.*?)```\n(?:\n```text\n(.*?)```)?")

func (r *reader) follow(text string) {
	for _, parts := range step.FindAllStringSubmatch(r.places.Replace(text), -1) {
		language, code, output := parts[1], parts[3], parts[4]
		switch option, value, _ := strings.Cut(parts[2], "="); {
		case language == "":
			r.daemon.Stop()
			r.daemon = nil
		case language == "sh":
			r.runShell(code, output, value == "1")
		case language == "sql" && option == "on":
			r.runSQL(value, code)
		case language == "yaml" && option != "":
			r.editFile(filepath.Join(r.Dir, value), option, code)
		default:
			r.T.Fatalf("the test cannot run this block:\n%s", parts[0])
		}
	}
	if r.daemon != nil {
		r.daemon.Stop()
	}
}

// editFile writes a file, adds to it, or sets the one top-level key that some YAML has.
func (r *reader) editFile(path, how, yaml string) {
	switch how {
	case "add":
		yaml = harness.ReadText(r.T, path) + yaml
	case "set":
		key, _, _ := strings.Cut(yaml, ":")
		yaml = regexp.MustCompile(`(?m)^`+key+`:.*\n( .*\n)*`).ReplaceAllLiteralString(harness.ReadText(r.T, path), yaml)
	}
	harness.Must(r.T, os.WriteFile(path, []byte(yaml), 0o600))
}

var startsDaemon = regexp.MustCompile(`(?m)^millrace run(.*)\n\z`)

// runShell repeats a block until it prints the expected lines, since a change takes a moment to arrive.
func (r *reader) runShell(code, expected string, fails bool) {
	start := startsDaemon.FindStringSubmatch(code)
	code = startsDaemon.ReplaceAllString(code, "")
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	var output []byte
	defer func() {
		if r.T.Failed() {
			r.T.Logf("%sprinted:\n%s", code, output)
		}
	}()
	r.Await(code+"prints\n"+expected, func() bool {
		millrace := r.Command()
		cmd := exec.Command("bash", "-e", "-c", `millrace() { "$BINARY" "$@"; }`+"\n"+code)
		cmd.Dir, cmd.Env = r.Dir, append(millrace.Env, "BINARY="+millrace.Path, "PATH="+os.Getenv("PATH"))
		var err error
		output, err = cmd.CombinedOutput()
		if expected == "" {
			harness.Must(r.T, err)
		}
		return (err != nil) == fails && !slices.ContainsFunc(strings.Split(expected, "\n"), func(line string) bool { return !strings.Contains(words(string(output)), words(line)) })
	})
	if start != nil {
		r.daemon = r.LaunchAsGiven(strings.Fields(start[1])...)
		r.Await("the daemon is up", func() bool {
			_, err := os.Stat(r.Path("daemon.json"))
			return err == nil || r.daemon.Exited()
		})
	}
}

func (r *reader) runSQL(on, code string) {
	switch on {
	case "mysql":
		r.mysql.Exec("%s", code)
	case "duckdb":
		engine, err := laketest.StartReader(on)
		harness.Must(r.T, err)
		defer engine.Close()
		rows, err := engine.Rows(laketest.Lake{Location: r.Path("iceberg")}, strings.Replace(code, "millrace-data", r.Path(), 1))
		if harness.Must(r.T, err); len(rows) != 3 {
			r.T.Fatalf("%s gives %q", code, rows)
		}
	default:
		for statement := range strings.Lines(code) { // CREATE DATABASE must come alone
			_, err := r.postgres.Postgres.RowsIn(strings.Replace(on, "postgresql", pgtest.Root, 1), statement)
			harness.Must(r.T, err)
		}
	}
}
