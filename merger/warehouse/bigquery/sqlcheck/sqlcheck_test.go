// Package sqlcheck has GoogleSQL, the front end of BigQuery, analyse every kind of
// statement that Millrace makes. It is a module of its own because that takes minutes to build.
package sqlcheck

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	sql "github.com/goccy/go-googlesql"
)

type sample struct {
	Name, Script string
	Tables       map[string][][2]string
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func get[T any](v T, err error) T {
	must(err)
	return v
}

// analyser knows a sample's tables. It holds on to all that the library's C++ side points to.
type analyser struct {
	catalog *sql.SimpleCatalog
	options *sql.AnalyzerOptions
	types   *sql.TypeFactory
	kept    []any
}

func newAnalyser(tables map[string][][2]string) *analyser {
	must(sql.Init())
	language := get(sql.NewLanguageOptions())
	must(language.EnableMaximumLanguageFeatures())
	must(language.DisableLanguageFeature(sql.LanguageFeatureFeatureJsonTypeComparison))    // which BigQuery lacks
	must(language.EnableLanguageFeature(sql.LanguageFeatureFeatureAlterColumnSetDataType)) // which it has
	must(language.SetSupportsAllStatementKinds())
	must(language.SetProductMode(sql.ProductModeProductExternal))
	a := &analyser{types: get(sql.NewTypeFactory()), options: get(sql.NewAnalyzerOptions2()), kept: []any{language}}
	a.catalog = get(sql.NewSimpleCatalog("project", a.types))
	must(a.catalog.AddBuiltinFunctionsAndTypes(&sql.BuiltinFunctionOptions{LanguageOptions: language}))
	must(a.options.SetLanguage(language))
	must(a.options.AddQueryParameter("entries", a.typeOf("ARRAY<STRUCT<name STRING, revision INT64, state STRING>>")))
	must(a.options.AddQueryParameter("days", a.typeOf("ARRAY<DATE>")))

	must(a.options.AddQueryParameter("values_0", a.typeOf("ARRAY<STRING>")))

	dataset := get(sql.NewSimpleCatalog("d", a.types))
	must(a.catalog.AddCatalog(dataset))
	a.kept = append(a.kept, dataset)
	for name, columns := range tables {
		name = strings.TrimPrefix(name, "d.")
		table := get(sql.NewSimpleTable(name, 0))
		for _, c := range columns {
			column := get(sql.NewSimpleColumn(name, c[0], a.typeOf(c[1]), false, true))
			must(table.AddColumn2(column, false))
			a.kept = append(a.kept, column)
		}
		must(dataset.AddTable(table))
		a.kept = append(a.kept, table)
	}
	return a
}

func (a *analyser) typeOf(name string) sql.Googlesql_TypeNode {
	t := get(sql.AnalyzeType(name, a.options, a.catalog, a.types))
	a.kept = append(a.kept, t)
	return t
}

// analyse returns the columns of a table that the statement creates.
func (a *analyser) analyse(statement string) (created [][2]string, err error) {
	// Variables belong to BigQuery's scripts, which the library only parses. A parameter of their type stands in.
	const variable = "_millrace_days_0"
	statement = strings.ReplaceAll(statement, "_millrace_days_1", variable) // a table's second upsert has its own
	if strings.HasPrefix(statement, "DECLARE "+variable+" ARRAY<DATE>") {
		return nil, nil
	} else if value, ok := strings.CutPrefix(statement, "SET "+variable+" = "); ok {
		statement = "SELECT IF(TRUE, @days, " + value + ")"
	}
	out, err := sql.AnalyzeStatement(strings.ReplaceAll(statement, "UNNEST("+variable+")", "UNNEST(@days)"), a.options, a.catalog, a.types)
	if err != nil {
		return nil, err
	}
	if create, ok := get(out.ResolvedStatement()).(*sql.ResolvedCreateTableAsSelectStmt); ok {
		for _, c := range get(create.OutputColumnList()) {
			kind := get(get(c.Column()).Type()).(interface {
				TypeName(sql.ProductMode) (string, error)
			})
			created = append(created, [2]string{get(c.Name()), get(kind.TypeName(sql.ProductModeProductExternal))})
		}
	}
	return created, nil
}

func TestEveryStatementIsValid(t *testing.T) {
	path := filepath.Join(t.TempDir(), "corpus.json")
	write := exec.Command("go", "test", "-count=1", "-run=TestCorpus", ".", "-corpus", path)
	write.Dir = ".."
	if out, err := write.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	var corpus []sample
	must(json.Unmarshal(get(os.ReadFile(path)), &corpus))

	verbs, analysers := map[string]int{}, map[string]*analyser{}
	for _, s := range corpus {
		tables := string(get(json.Marshal(s.Tables)))
		if analysers[tables] == nil {
			analysers[tables] = newAnalyser(s.Tables)
		}
		a := analysers[tables]
		if _, err := sql.ParseScript(s.Script, get(a.options.GetParserOptions()), new(sql.ErrorMessageOptions)); err != nil {
			t.Errorf("%s: %v", s.Name, err)
		}
		for statement := range strings.SplitSeq(s.Script, ";\n") {
			words := strings.Fields(statement)
			verbs[words[0]]++
			created, err := a.analyse(statement)
			if err != nil {
				t.Errorf("%s: %v in\n%s", s.Name, err, statement)
			} else if words[0] == "CREATE" {
				if name := strings.Split(statement, "`")[3]; !reflect.DeepEqual(created, s.Tables["d."+name]) {
					t.Errorf("%s: %s is created with %v", s.Name, name, created)
				}
			}
		}
	}
	if t.Log(verbs); len(verbs) != 14 {
		t.Errorf("there are %d kinds of statement", len(verbs))
	}
}

func TestTheAnalyserCanFail(t *testing.T) {
	a := newAnalyser(map[string][][2]string{"d.t": {{"n", "INT64"}, {"j", "JSON"}, {"f", "FLOAT64"}}})
	for statement, valid := range map[string]bool{
		"INSERT INTO d.t (n) SELECT '1'": false, "SELECT j FROM d.t GROUP BY j": false, "SELECT ROW_NUMBER() OVER (PARTITION BY f) FROM d.t": false,
		// The widest decimals that are loaded as text and cast. A literal is converted as it is analysed.
		"SELECT BIGNUMERIC '-" + strings.Repeat("9", 38) + "." + strings.Repeat("9", 38) + "'": true,
		"SELECT BIGNUMERIC '" + strings.Repeat("9", 39) + "'":                                  false,
	} {
		if _, err := a.analyse(statement); (err == nil) != valid {
			t.Errorf("%s gave %v", statement, err)
		}
	}
}
