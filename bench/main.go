// Command bench measures Millrace beside its peers, on throwaway servers, and
// fails if a contender delivers the wrong rows or a target is missed. Its argument
// is the millrace binary. It needs Linux, and docs/performance.md has its method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"millrace/internal/laketest"
	"millrace/internal/mysqltest"
	"millrace/internal/pgtest"
)

type bench struct {
	ctx         context.Context
	binary, dir string
	// earlier is another build to compare with, or empty.
	earlier string
	// env has more settings for Millrace.
	env  []string
	runs int
	// quick is true for the form that takes ten minutes.
	quick bool
	// skip matches the contenders to leave out.
	skip   *regexp.Regexp
	server *mysqltest.Server
	// postgres takes its place for that workload.
	postgres *pgtest.Server
	// spark is nil until it is needed.
	spark   *laketest.Reader
	results results
}

func main() {
	b := new(bench)
	flag.IntVar(&b.runs, "runs", 3, "the number of rounds")
	flag.StringVar(&b.earlier, "earlier", "", "an earlier build of millrace, which must not be faster on the orders workload")
	only := flag.String("only", "", "a regular expression for the workloads to run")
	skip := flag.String("skip", "^$", "a regular expression for the contenders to leave out")
	chart := flag.String("chart", "", "an SVG file to draw the orders workload in")
	page := flag.String("page", "", "a Markdown file whose run this one replaces")
	flag.BoolVar(&b.quick, "quick", false, "run one round of the main paths, with a shorter load and fewer small tables")
	loop := flag.Bool("loop", false, "be the plain loop, on the arguments ADDRESS FILE")
	flag.Parse()
	if b.quick {
		b.runs, *only, *skip = 1, oneOf(quickWorkloads), oneOf(slowContenders)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	selected, err := regexp.Compile(*only)
	if err == nil {
		b.skip, err = regexp.Compile(*skip)
	}
	switch b.ctx, b.binary = ctx, flag.Arg(0); {
	case err != nil:
	case *loop && flag.NArg() == 2:
		err = plainLoop(ctx, flag.Arg(0), flag.Arg(1))
	case flag.NArg() == 1 && b.runs > 0:
		b.results.rounds = b.runs
		err = errors.Join(b.run(selected), b.results.report(os.Stdout, *page), b.results.draw(*chart))
	default:
		err = errors.New("usage: bench [flags] MILLRACE")
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// The quick form has these workloads, and leaves out these contenders.
var (
	quickWorkloads = []string{orders, blobs, manyTables, linkedTables, smallTables, postgresOrders}
	slowContenders = []string{loopRead, toReplicaLow, filteredToAvro, toHistory, toPostgres, mergeIceberg, sparkMerge, mergeAppendOnly, mergeDatastream, dumpRead, idle}
)

func oneOf(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = regexp.QuoteMeta(name)
	}
	return "^(" + strings.Join(quoted, "|") + ")$"
}

// skips reports whether a contender is left out. The quick form starts Debezium only on PostgreSQL's log.
func (b *bench) skips(heat, name string) bool {
	return b.skip.MatchString(name) || b.quick && name == debeziumRead && heat != postgresOrders
}

func (b *bench) run(selected *regexp.Regexp) (err error) {
	for _, program := range []string{"java", "sysbench"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w; on Debian: apt-get install default-jdk-headless maven sysbench", err)
		}
	}
	if slices.ContainsFunc(workloads(), func(w workload) bool { return selected.MatchString(w.name) }) {
		err = b.runMySQL(selected)
	}
	if selected.MatchString(postgresOrders) && b.ctx.Err() == nil {
		err = errors.Join(err, b.runPostgres())
	}
	if selected.MatchString(manyCommits) && b.ctx.Err() == nil {
		err = errors.Join(err, b.runCommits())
	}
	return err
}

func (b *bench) runMySQL(selected *regexp.Regexp) (err error) {
	if b.server, err = mysqltest.New(true); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.server.Close()) }()
	version, err := value(b.server, "SELECT VERSION()")
	if b.results.servers += "MySQL " + version + ", "; err != nil {
		return err
	}
	var failures []error
	for _, w := range workloads() {
		if !selected.MatchString(w.name) || b.ctx.Err() != nil {
			continue
		}
		log.Print("Filling: ", w.name)
		if b.dir, err = os.MkdirTemp("", "millrace-bench"); err != nil {
			return err
		}
		err := b.work(w)
		if b.spark != nil {
			err, b.spark = errors.Join(err, b.spark.Close()), nil
		}
		if err := errors.Join(err, os.RemoveAll(b.dir)); err != nil {
			log.Printf("%s failed: %v", w.name, err)
			failures = append(failures, fmt.Errorf("%s: %w", w.name, err))
		}
	}
	return errors.Join(failures...)
}

// contender is one way to do a piece of work. It checks what it delivered.
type contender struct {
	name string
	run  func() (measure, error)
}

// race runs contenders in turn, so that a slow minute of the machine falls on all alike.
func (b *bench) race(heat string, contenders ...contender) error {
	for range b.runs {
		for _, c := range contenders {
			if b.skips(heat, c.name) {
				continue
			}
			syscall.Sync() // what the one before left unwritten is not this one's to wait for
			m, err := c.run()
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			log.Printf("%s, %s: %s", heat, c.name, m.cells())
			b.results.add(heat, c.name, m)
		}
	}
	return nil
}

func value(s *mysqltest.Server, query string) (string, error) {
	rows, err := s.Rows(query)
	if err != nil {
		return "", err
	}
	return rows[0][0], nil
}

func expect(what string, got, want int64) error {
	if got != want {
		return fmt.Errorf("it delivered %d %s, not %d", got, what, want)
	}
	return nil
}
