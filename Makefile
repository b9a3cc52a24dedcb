VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
RELEASE = millrace_$(VERSION)_$(shell go env GOOS)_$(shell go env GOARCH)
LINTER = 2.12.2
COMPOSE = 5.5.1
TEST = go test -count=1 -timeout 40m

.PHONY: build demo test test-all lint check-compose check-release bench dist clean

build:
	go build -o bin/millrace ./cmd/millrace

demo: build
	go run ./demo bin/millrace

test:
	@scripts/mysqld
	$(TEST) ./...

# Every server that Millrace supports, more seeds, the race detector, and the release.
test-all: check-compose check-release
	server=$$(scripts/mysqld 8.4.2) && MYSQLD=$$server $(TEST) -race ./...
	for version in 8.0.33 9.6.0 mariadb; do \
	  server=$$(scripts/mysqld $$version) && MYSQLD=$$server $(TEST) ./cmd/millrace -seed 100 -seeds 12 || exit; \
	done

lint: .tools/golangci-lint-$(LINTER)
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}' ./...)); test -z "$$unformatted" || { echo "Run gofmt on: $$unformatted"; exit 1; }
	go vet ./...
	$< run

.tools/golangci-lint-$(LINTER):
	GOBIN=$(CURDIR)/.tools go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINTER)
	mv .tools/golangci-lint $@

check-compose:
	bin=$$(scripts/conda-env compose-$(COMPOSE) docker-compose=$(COMPOSE)) && $$bin/docker-compose config --quiet

check-release: dist
	$(TEST) -tags release -run TestRelease ./cmd/millrace -archive $(CURDIR)/dist/$(RELEASE).tar.gz

bench: build
	server=$${MYSQLD:-$$(scripts/mysqld 8.4.2)} && MYSQLD=$$server go run ./bench bin/millrace

dist:
	rm -rf dist/$(RELEASE)
	go build -trimpath -ldflags '-s -w -X main.release=$(VERSION)' -o dist/$(RELEASE)/millrace ./cmd/millrace
	cp -R README.md CHANGELOG.md LICENSE docs dist/$(RELEASE)
	tar -C dist -czf dist/$(RELEASE).tar.gz $(RELEASE)
	@echo dist/$(RELEASE).tar.gz

clean:
	rm -rf bin dist
