package render

import (
	"strings"
	"testing"

	"millrace/merger/warehouse/duckdb"
)

func TestTextStaysText(t *testing.T) {
	columns := []duckdb.ResultColumn{{Name: "=a", Class: duckdb.Text}, {Name: "n", Class: duckdb.Number}, {Name: "j", Class: duckdb.JSON}}
	rows := [][][]byte{
		{[]byte("@SUM(1)\t\x1b[2J"), []byte("-1"), []byte("{\n\"a\": 1.50}")},
		{[]byte("-12.5"), []byte("nan"), nil},
		{[]byte("x;=1"), nil, []byte("null")},
	}
	for format, want := range map[Format]string{
		CSV:   "'=a,n,j\n\"'@SUM(1)\t\x1b[2J\",-1,\"{\n\"\"a\"\": 1.50}\"\n-12.5,nan,\n\"x;=1\",,null\n",
		JSONL: `{"=a":"@SUM(1)\t\u001b[2J","n":-1,"j":{"a":1.50}}` + "\n" + `{"=a":"-12.5","n":"nan","j":null}` + "\n" + `{"=a":"x;=1","n":null,"j":null}` + "\n",
		Table: "=a                n     j\n" + `@SUM(1)\t\x1b[2J  -1    {\n"a": 1.50}` + "\n-12.5             nan   NULL\nx;=1              NULL  null\n",
	} {
		var out strings.Builder
		result := New(format, &out)
		err := result.Begin(columns)
		for i := 0; err == nil && i < len(rows); i++ {
			err = result.Row(rows[i])
		}
		if err != nil || result.End() != nil || out.String() != want {
			t.Errorf("%s: %v\n%s", format, err, out.String())
		}
	}
}
