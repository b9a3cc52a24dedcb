package manual_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"millrace/e2e/harness"
)

var (
	link        = regexp.MustCompile(`\]\(([^)#\s]*)(?:#([^)]+))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

func TestLinksLeadSomewhere(t *testing.T) {
	pages := []string{"../../README.md", "../../CHANGELOG.md"}
	for _, pattern := range []string{docs + "*.md", docs + "*/*.md"} {
		found, err := filepath.Glob(pattern)
		harness.Must(t, err)
		pages = append(pages, found...)
	}
	readme := harness.ReadText(t, pages[0])
	for _, page := range pages {
		if name := strings.TrimPrefix(page, "../../"); name != "README.md" && !strings.Contains(readme, "("+name) {
			t.Errorf("the README does not link to %s", name)
		}
		for _, parts := range link.FindAllStringSubmatch(harness.ReadText(t, page), -1) {
			target := page
			if parts[1] != "" {
				target = filepath.Join(filepath.Dir(page), parts[1])
			}
			if strings.Contains(parts[1], "://") {
				continue
			} else if _, err := os.Stat(target); err != nil || parts[2] != "" && !slices.Contains(anchors(t, target), parts[2]) {
				t.Errorf("%s has the broken link %s", page, parts[0])
			}
		}
	}
}

func anchors(t *testing.T, page string) (all []string) {
	for _, parts := range heading.FindAllStringSubmatch(harness.ReadText(t, page), -1) {
		all = append(all, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(parts[1]), ""), " ", "-"))
	}
	return all
}
