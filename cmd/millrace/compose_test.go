package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// TestComposeNatively runs what docker-compose.yml and the Dockerfile say, without Docker.
func TestComposeNatively(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join("../..", name))
		must(t, err)
		return string(text)
	}
	var compose struct {
		Services map[string]struct {
			Command     []string
			Environment map[string]string
			Volumes     []string
		}
	}
	must(t, yaml.Unmarshal([]byte(read("docker-compose.yml")), &compose))
	instruction := func(pattern string) (words []string) {
		must(t, json.Unmarshal([]byte(regexp.MustCompile(`(?m)^` + pattern + ` (\[.*\])$`).FindStringSubmatch(read("Dockerfile"))[1]), &words))
		return words
	}

	flags := compose.Services["mysql"].Command
	if sharedSource(t, true).MariaDB {
		flags = slices.DeleteFunc(flags, func(flag string) bool { return strings.Contains(flag, "gtid") })
	}
	s := ownSource(t, false, flags...)
	s.exec("DROP USER millrace@'127.0.0.1'")
	for _, volume := range compose.Services["mysql"].Volumes {
		if file, _, ok := strings.Cut(volume, ":/docker-entrypoint-initdb.d/"); ok {
			must(t, s.Exec(read(file)))
		}
	}

	r := &replica{t: t, dir: t.TempDir(), args: instruction("CMD")[1:]}
	for name, value := range compose.Services["millrace"].Environment {
		r.env = append(r.env, name+"="+strings.Replace(value, "@mysql:3306", "@"+s.Address, 1))
	}
	healthCheck := instruction("HEALTHCHECK .* CMD")[1:]
	d := r.start()
	r.await("the shop's orders arrive", func() bool {
		tables := r.status().Tables
		return len(tables) == 2 && tables[0].Changes > 0
	})
	r.do(healthCheck...)
	s.exec("DROP EVENT shop.opening_hours")
	r.becomesEqual(s, "SELECT id, total, status FROM shop.orders")
	r.becomesEqual(s, "SELECT id, name, sold FROM shop.products")
	d.stop()
	if code := r.try(healthCheck...).code; code != 1 {
		t.Errorf("with no daemon the health check exits %d", code)
	}
}
