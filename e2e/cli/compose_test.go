package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"millrace/e2e/harness"
)

// TestComposeNatively runs what docker-compose.yml and the Dockerfile say, without Docker.
func TestComposeNatively(t *testing.T) {
	t.Parallel()
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join("../..", name))
		harness.Must(t, err)
		return string(text)
	}
	var compose struct {
		Services map[string]struct {
			Command     []string
			Environment map[string]string
			Volumes     []string
		}
	}
	harness.Must(t, yaml.Unmarshal([]byte(read("docker-compose.yml")), &compose))
	instruction := func(pattern string) (words []string) {
		harness.Must(t, json.Unmarshal([]byte(regexp.MustCompile(`(?m)^` + pattern + ` (\[.*\])$`).FindStringSubmatch(read("Dockerfile"))[1]), &words))
		return words
	}

	flags := compose.Services["mysql"].Command
	if harness.MySQL(t, true).MariaDB {
		flags = slices.DeleteFunc(flags, func(flag string) bool { return strings.Contains(flag, "gtid") })
	}
	s := harness.OwnMySQL(t, false, flags...)
	s.Exec("DROP USER millrace@'127.0.0.1'")
	for _, volume := range compose.Services["mysql"].Volumes {
		if file, _, ok := strings.Cut(volume, ":/docker-entrypoint-initdb.d/"); ok {
			harness.Must(t, s.Server.Exec(read(file)))
		}
	}

	r := &harness.Replica{T: t, Dir: t.TempDir(), Args: instruction("CMD")[1:]}
	for name, value := range compose.Services["millrace"].Environment {
		r.Env = append(r.Env, name+"="+strings.Replace(value, "@mysql:3306", "@"+s.Address, 1))
	}
	healthCheck := instruction("HEALTHCHECK .* CMD")[1:]
	d := r.Start()
	r.Await("the shop's orders arrive", func() bool {
		tables := r.Status().Tables
		return len(tables) == 2 && tables[0].Changes > 0
	})
	r.Do(healthCheck...)
	s.Exec("DROP EVENT shop.opening_hours")
	r.BecomesEqual(s, "SELECT id, total, status FROM shop.orders")
	r.BecomesEqual(s, "SELECT id, name, sold FROM shop.products")
	d.Stop()
	if code := r.Try(healthCheck...).Code; code != 1 {
		t.Errorf("with no daemon the health check exits %d", code)
	}
}
