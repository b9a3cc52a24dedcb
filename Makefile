VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
RELEASE = millrace_$(VERSION)_$(shell go env GOOS)_$(shell go env GOARCH)
LINTER = 2.12.2
COMPOSE = 5.5.1
VULNCHECK = 1.8.0
VULNDB = https://vuln.go.dev
SOAK = -soak 30m -kills 300
FUZZ = 30s
TEST = go test -count=1 -timeout 120m

.PHONY: build demo demo-cloud test test-all test-gcp lint check-sql check-compose check-release check-mutants check-java check-console check-alerts soak fuzz bench dist clean

build:
	go build -o bin/millrace ./cmd/millrace

demo: build
	go run ./demo $(DEMO) bin/millrace

demo-cloud: build
	go run ./demo -cloud bin/millrace

test:
	@scripts/mysqld
	@scripts/postgres
	@scripts/bigquery-emulator
	$(TEST) -short ./...

# The slow tests, the race detector, every server that Millrace supports, more seeds, and the release.
OTHERS = test-on-8.0.33 test-on-9.6.0 test-on-mariadb
POSTGRESES = test-on-postgres-14 test-on-postgres-18
.PHONY: test-tools test-slow test-race $(OTHERS) $(POSTGRESES)
test-all: test-slow $(OTHERS) $(POSTGRESES) test-race check-compose check-release check-sql check-mutants check-java check-console check-alerts

test-tools:
	@scripts/mysqld 8.4.2
	@scripts/postgres
	@scripts/bigquery-emulator

test-slow: test-tools
	MYSQLD=$$(scripts/mysqld 8.4.2) $(TEST) ./...

test-race: test-tools
	MYSQLD=$$(scripts/mysqld 8.4.2) $(TEST) -short -race ./...

$(OTHERS): test-on-%: test-tools
	server=$$(scripts/mysqld $*) && MYSQLD=$$server $(TEST) -short ./e2e/mysql -seed 100 -seeds 12

$(POSTGRESES): test-on-postgres-%:
	programs=$$(scripts/postgres $*) && POSTGRES=$$programs $(TEST) -short ./e2e/postgres -seed 100 -seeds 12

# The same tests on real services, with the default credentials. They are billed to GCP_PROJECT.
test-gcp:
	@test -n "$$GCP_PROJECT" -a -n "$$GCP_BUCKET" || { echo "Set GCP_PROJECT and GCP_BUCKET: see docs/development.md."; exit 2; }
	$(TEST) -timeout 12h -tags gcp ./...

# SOAK takes the flags -soak, -kills, -seed, -cloud and -postgres. The namespaces let it mount a disk to fill.
soak: test-tools
	go test -c -o bin/soak ./e2e/soak
	MYSQLD=$$(scripts/mysqld 8.4.2) unshare --user --map-root-user --mount bin/soak -test.run TestSoak -test.v -test.timeout 12h $(SOAK)

# FUZZ is the time for each target. Their seeds are among the tests.
fuzz:
	for package in ./avro ./change ./reader/mysql ./reader/postgres; do for target in $$(go test -list ^Fuzz $$package | grep ^Fuzz); do \
		go test $$package -run ^$$ -fuzz ^$$target$$ -fuzztime $(FUZZ) || exit; done; done

check-mutants:
	MYSQLD=$$(scripts/mysqld 8.4.2) scripts/mutants

check-java: .tools/avro
	MYSQLD=$$(scripts/mysqld 8.4.2) $(TEST) -run TestJava ./e2e/files -avro-jars $(CURDIR)/$<

check-console:
	browser=$$(scripts/chromium) && MYSQLD=$$(scripts/mysqld 8.4.2) $(TEST) ./e2e/console -chromium $$browser $(CONSOLE)

check-alerts:
	promtool=$$(scripts/promtool) && $$promtool test rules testdata/alerts.yaml

check-sql:
	cd merger/bigquery/sqlcheck && go vet . && $(TEST) .

lint: .tools/golangci-lint-$(LINTER)
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}' ./...)); test -z "$$unformatted" || { echo "Run gofmt on: $$unformatted"; exit 1; }
	go vet ./...
	go vet -tags gcp ./internal/cloudtest
	$< run
	@if curl --fail --silent --max-time 10 --output /dev/null $(VULNDB)/index/db.json; then \
		go run golang.org/x/vuln/cmd/govulncheck@v$(VULNCHECK) -db $(VULNDB) ./...; \
	else echo "govulncheck was not run: $(VULNDB) cannot be reached"; fi

.tools/golangci-lint-$(LINTER):
	GOBIN=$(CURDIR)/.tools go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINTER)
	mv .tools/golangci-lint $@

check-compose:
	bin=$$(scripts/conda-env compose-$(COMPOSE) docker-compose=$(COMPOSE)) && $$bin/docker-compose --profile cloud config --quiet

check-release: dist
	$(TEST) ./e2e/release -archive $(CURDIR)/dist/$(RELEASE).tar.gz

# BENCH takes the benchmark's flags: see docs/performance.md.
bench: build .tools/debezium
	server=$${MYSQLD:-$$(scripts/mysqld 8.4.2)} && MYSQLD=$$server go run ./bench $(BENCH) bin/millrace

.tools/debezium: bench/debezium/pom.xml
.tools/avro: testdata/java/pom.xml
.tools/debezium .tools/avro:
	rm -rf $@ $@.part
	mvn --quiet --batch-mode --file $< org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies -DoutputDirectory=$(CURDIR)/$@.part
	mv $@.part $@

dist:
	rm -rf dist/$(RELEASE)
	go build -trimpath -ldflags '-s -w -X main.release=$(VERSION)' -o dist/$(RELEASE)/millrace ./cmd/millrace
	cp -R README.md CHANGELOG.md LICENSE docs deploy dist/$(RELEASE)
	tar -C dist -czf dist/$(RELEASE).tar.gz $(RELEASE)
	@echo dist/$(RELEASE).tar.gz

clean:
	rm -rf bin dist
