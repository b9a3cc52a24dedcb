VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
RELEASE = millrace_$(VERSION)_$(shell go env GOOS)_$(shell go env GOARCH)
LINTER = 2.12.2
COMPOSE = 5.5.1
VULNCHECK = 1.8.0
VULNDB = https://vuln.go.dev
SOAK = -soak 30m -kills 300
GREEDY = 10m
FUZZ = 30s
# Many tests wait for a server or a timer, so more run side by side than there are cores.
TEST = go test -count=1 -timeout 30m -p 3 -parallel 4
ON_MYSQL = server=$$(scripts/mysqld 8.4.2) && MYSQLD=$$server

.PHONY: build demo demo-cloud demo-lake test test-tools iceberg-tools test-all test-gcp lint soak greedy fuzz bench dist clean

build:
	go build -o bin/millrace ./cmd/millrace

demo: build
	go run ./demo $(DEMO) bin/millrace

demo-cloud: build
	go run ./demo -cloud bin/millrace

demo-lake: build
	go run ./demo -lake bin/millrace

test: test-tools
	$(TEST) -short ./...

test-tools:
	@scripts/mysqld
	@scripts/postgres
	@scripts/bigquery-emulator
	@scripts/iceberg-readers duckdb

# Only slow tests use these, some of which need Java.
iceberg-tools:
	@scripts/seaweedfs
	@scripts/iceberg-readers
	@scripts/iceberg-catalog

# Each part is a target of its own. PARTS='test-cloud check-sql' runs only those.
MYSQLS = test-on-8.0.33 test-on-9.6.0 test-on-mariadb
POSTGRESES = test-on-postgres-14 test-on-postgres-18
PARTS = test-packages test-mysql test-cloud test-iceberg test-e2e test-on-5.7 $(MYSQLS) $(POSTGRESES) test-race test-race-e2e \
	check-mutants check-console check-java check-sql check-release check-image check-compose check-alerts
.PHONY: $(PARTS) percona-toolkit

test-all:
	@MAKE='$(MAKE)' scripts/test-all $(PARTS)

# These five parts run every test once, the slow ones too.
test-packages: test-tools iceberg-tools
	$(ON_MYSQL) $(TEST) $$(go list ./... | grep -v /e2e/)

test-mysql: test-tools
	$(ON_MYSQL) $(TEST) ./e2e/mysql

test-cloud: test-tools
	$(ON_MYSQL) $(TEST) ./e2e/cloud

test-iceberg: test-tools iceberg-tools
	$(ON_MYSQL) $(TEST) ./e2e/iceberg

test-e2e: test-tools
	$(ON_MYSQL) $(TEST) $$(go list ./e2e/... | grep -Ev '/(mysql|cloud|iceberg)$$')

# The other versions run the tests that depend on the server, with other seeds.
OTHER_VERSION = -seed 100 -seeds 2 -skip 'CasesByBackfill/schema|InEveryFormat|BigQuery'

$(MYSQLS): test-on-%:
	server=$$(scripts/mysqld $*) && MYSQLD=$$server $(TEST) ./e2e/mysql ./e2e/files ./e2e/verify ./e2e/shaping ./e2e/deployments $(OTHER_VERSION)

# The other tests are written in MySQL 8's SQL.
test-on-5.7:
	server=$$(scripts/mysqld 5.7) && MYSQLD=$$server $(TEST) ./e2e/mysql ./e2e/deployments -run 'TestCases$$|TestCasesByBackfill|GivesWay|Grants|Hidden|ParentThat'

test-on-mariadb: percona-toolkit

percona-toolkit:
	@command -v pt-table-checksum || $$(test $$(id -u) = 0 || echo sudo) env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends $@

$(POSTGRESES): test-on-postgres-%:
	programs=$$(scripts/postgres $*) && POSTGRES=$$programs $(TEST) ./e2e/postgres ./e2e/pgreplica ./e2e/files $(OTHER_VERSION)

# The quick packages are all but those whose tests run whole pipelines.
test-race: test-tools
	$(TEST) -short -race $$(go list ./... | grep -Ev '/(e2e/.*|cmd/millrace|internal/stream|merger|merger/warehouse/bigquery)$$')

# Here the command is built with the race detector too.
test-race-e2e: test-tools
	$(TEST) -short -race ./e2e/api ./e2e/recovery ./e2e/verify
	$(TEST) -race ./merger -run TestBigQueryIsReadWhileItsLedgerIsLoaded

# The same tests on real services, with the default credentials. They are billed to GCP_PROJECT.
test-gcp:
	@test -n "$$GCP_PROJECT" -a -n "$$GCP_BUCKET" || { echo "Set GCP_PROJECT and GCP_BUCKET: see docs/development.md."; exit 2; }
	$(TEST) -timeout 12h -tags gcp ./...

# The namespaces let these two mount a disk to fill.
LONG = go test -c -o bin/soak ./e2e/soak && $(ON_MYSQL) unshare --user --map-root-user --mount bin/soak -test.v -test.timeout 12h

# SOAK takes the flags -soak, -kills, -seed, -cloud, -postgres, -pgreplica, -iceberg and -unstaged.
soak: test-tools
	$(LONG) -test.run TestSoak $(SOAK)

greedy: test-tools
	$(LONG) -test.run TestGreedyQueriesForLong -greedy $(GREEDY)

# FUZZ is the time for each target. Their seeds are among the tests.
fuzz:
	for package in ./avro ./change ./reader/mysql ./reader/postgres; do for target in $$(go test -list ^Fuzz $$package | grep ^Fuzz); do \
		go test $$package -run ^$$ -fuzz ^$$target$$ -fuzztime $(FUZZ) || exit; done; done

check-mutants:
	$(ON_MYSQL) scripts/mutants

check-java: .tools/avro
	$(ON_MYSQL) $(TEST) -run TestJava ./e2e/files -avro-jars $(CURDIR)/$<

check-console:
	browser=$$(scripts/chromium) && $(ON_MYSQL) $(TEST) -parallel 2 ./e2e/console -chromium $$browser $(CONSOLE)

check-alerts:
	promtool=$$(scripts/promtool) && $$promtool test rules testdata/alerts.yaml

check-sql:
	cd merger/warehouse/bigquery/sqlcheck && go vet . && $(TEST) .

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
	bin=$$(scripts/conda-env compose-$(COMPOSE) docker-compose=$(COMPOSE)) && $$bin/docker-compose --profile cloud --profile postgres --profile lake config --quiet

# These two let buildah run where it has no daemon and few privileges.
check-image: export BUILDAH_ISOLATION ?= chroot
check-image: export STORAGE_DRIVER ?= vfs
check-image:
	engine=$$(scripts/image) && $(TEST) ./e2e/release -run TestImage -engine $$engine

check-release: dist
	$(TEST) ./e2e/release -archive $(CURDIR)/dist/$(RELEASE).tar.gz

# BENCH takes the benchmark's flags: see docs/performance.md.
bench: build .tools/debezium iceberg-tools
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
