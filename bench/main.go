// Command bench measures capture beside other ways to read the same binary log,
// on one throwaway server. Its argument is the millrace binary.
package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"

	"millrace/internal/mysqltest"
)

//go:embed orders.sql
var orders string

// What `CALL shop.fill()` does.
const (
	changes   = 2_000_000
	finalRows = 800_000
)

// The targets that the benchmark fails on.
const (
	leastSpeedup = 5
	mostMemory   = 256_000_000
)

func main() {
	runs := flag.Int("runs", 3, "how often to run each contender")
	loop := flag.Bool("loop", false, "be the plain loop, on the arguments ADDRESS FILE")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := errors.New("usage: bench [-runs N] MILLRACE")
	if *loop && flag.NArg() == 2 {
		err = plainLoop(ctx, flag.Arg(0), flag.Arg(1))
	} else if flag.NArg() == 1 && *runs > 0 {
		err = run(ctx, flag.Arg(0), *runs)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// measure is what one process cost.
type measure struct {
	wall, cpu time.Duration
	memory    int64
	output    []byte
}

func measured(cmd *exec.Cmd) (measure, error) {
	start := time.Now()
	out, err := mysqltest.Child(cmd).CombinedOutput()
	if err != nil {
		return measure{}, fmt.Errorf("%s: %w\n%s", cmd.Path, err, out)
	}
	state := cmd.ProcessState
	memory := state.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "linux" { // which counts in kilobytes
		memory *= 1024
	}
	return measure{time.Since(start), state.UserTime() + state.SystemTime(), memory, out}, nil
}

func median[T cmp.Ordered](measures []measure, of func(measure) T) T {
	return of(slices.SortedFunc(slices.Values(measures), func(a, b measure) int { return cmp.Compare(of(a), of(b)) })[len(measures)/2])
}

func run(ctx context.Context, binary string, runs int) (err error) {
	b := &bench{ctx: ctx, binary: binary}
	if b.server, err = mysqltest.New(true); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.server.Close()) }()
	if b.dir, err = os.MkdirTemp("", "millrace-bench"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.dir)) }()
	fmt.Fprintln(os.Stderr, "Filling the table")
	if err := b.prepare(); err != nil {
		return err
	}

	contenders := b.contenders()
	measures := make([][]measure, len(contenders))
	for r := range runs {
		for i, c := range contenders {
			fmt.Fprintf(os.Stderr, "Run %d: %s\n", r+1, c.name)
			m, err := b.try(c)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			measures[i] = append(measures[i], m)
		}
	}
	return errors.Join(b.report(contenders, measures), b.verify(runs))
}

func (b *bench) report(contenders []contender, measures [][]measure) error {
	wall := func(i int) float64 { return median(measures[i], func(m measure) float64 { return m.wall.Seconds() }) }
	fmt.Printf("\n%d changes, %d MB of log, MySQL %s, %d cores; medians of %d runs\n\n", changes, b.logSize/1e6, b.version, runtime.NumCPU(), len(measures[0]))
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\twall\tCPU\tpeak memory\ttimes mysqlbinlog")
	for i, c := range contenders {
		fmt.Fprintf(w, "%s\t%.2f s\t%.2f s\t%d MB\t%.1f\n", c.name, wall(i),
			median(measures[i], func(m measure) float64 { return m.cpu.Seconds() }),
			median(measures[i], func(m measure) int64 { return m.memory })/1e6, wall(i)/wall(rawRead))
	}
	if err := w.Flush(); err != nil {
		return err
	}
	speedup := wall(loopRead) / wall(captureRead)
	memory := slices.MaxFunc(measures[captureRead], func(a, b measure) int { return cmp.Compare(a.memory, b.memory) }).memory
	fmt.Printf("\nCapture is %.1f times as fast as the loop (target: %d), in at most %d MB (target: under %d).\n", speedup, leastSpeedup, memory/1e6, int(mostMemory/1e6))
	if speedup < leastSpeedup || memory >= mostMemory {
		return errors.New("a target was missed")
	}
	return nil
}
