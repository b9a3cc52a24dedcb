package merger_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestImportsGoOneWay(t *testing.T) {
	page, err := os.ReadFile("../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## The merger\n")
	section, _, _ = strings.Cut(section, "\n#")
	rows := map[string]int{}
	for i, cell := range regexp.MustCompile("(?m)^\\| `[^|]*").FindAllString(section, -1) {
		for _, name := range regexp.MustCompile(`[a-z/]+`).FindAllString(cell, -1) {
			rows[strings.TrimSuffix("millrace/merger/"+name, "/merger")] = i + 1
		}
	}
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(listing)) {
		names := strings.Fields(line)
		if rows[names[0]] == 0 {
			t.Errorf("the manual lacks %s", names[0])
		}
		for _, imported := range names[1:] {
			if strings.HasPrefix(imported, "millrace/merger") && rows[imported] <= rows[names[0]] {
				t.Errorf("%s imports %s, which is not below it", names[0], imported)
			}
		}
	}
}
