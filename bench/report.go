package main

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// entry is one contender's runs of one piece of work.
type entry struct {
	heat, name string
	runs       []measure
}

func (e *entry) median() measure {
	return measure{
		middle(e.runs, func(m measure) time.Duration { return m.wall }),
		middle(e.runs, func(m measure) time.Duration { return m.cpu }),
		middle(e.runs, func(m measure) int64 { return m.memory }),
	}
}

func middle[T cmp.Ordered](runs []measure, of func(measure) T) T {
	return of(slices.SortedFunc(slices.Values(runs), func(a, b measure) int { return cmp.Compare(of(a), of(b)) })[len(runs)/2])
}

type results struct {
	servers string
	rounds  int
	entries []*entry
}

func (r *results) find(heat, name string) *entry {
	if i := slices.IndexFunc(r.entries, func(e *entry) bool { return e.heat == heat && e.name == name }); i >= 0 {
		return r.entries[i]
	}
	return nil
}

func (r *results) add(heat, name string, m measure) {
	if e := r.find(heat, name); e != nil {
		e.runs = append(e.runs, m)
	} else {
		r.entries = append(r.entries, &entry{heat, name, []measure{m}})
	}
}

// figure is not a number if the contender did not run.
func (r *results) figure(heat, name string, of func(*entry) float64) float64 {
	if e := r.find(heat, name); e != nil {
		return of(e)
	}
	return math.NaN()
}

func (r *results) wall(heat, name string) float64 {
	return r.figure(heat, name, func(e *entry) float64 { return e.median().wall.Seconds() })
}

// peak is the most megabytes in any run. It is not a number if that could not be measured.
func (r *results) peak(heat, name string) float64 {
	return r.figure(heat, name, func(e *entry) float64 {
		return cmp.Or(float64(slices.MaxFunc(e.runs, func(a, b measure) int { return cmp.Compare(a.memory, b.memory) }).memory)/1e6, math.NaN())
	})
}

// report prints the run as Markdown, and puts that into a page too unless its path is empty.
func (r *results) report(out io.Writer, page string) (missed error) {
	if len(r.entries) == 0 {
		return nil
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s%d cores. Rounds: %d.\n\n| Workload | Measure | Figure | Target | |\n|---|---|---|---|---|\n", r.servers, runtime.NumCPU(), r.rounds)
	for _, t := range r.targets() {
		bound, verdict := "at most", ""
		if t.least {
			bound = "at least"
		}
		if t.least && t.figure < t.limit || !t.least && t.figure > t.limit {
			verdict, missed = "**Missed**", errors.New("a target was missed")
		}
		if !math.IsNaN(t.figure) {
			fmt.Fprintf(&text, "| %s | %s | %s | %s %g | %s |\n", t.heat, t.what, humanize.FtoaWithDigits(t.figure, 2), bound, t.limit, verdict)
		}
	}
	text.WriteString("\n| Workload | Contender | Wall | CPU | Peak memory |\n|---|---|---|---|---|\n")
	for _, e := range r.entries {
		fmt.Fprintf(&text, "| %s | %s | %s |\n", e.heat, e.name, strings.Join(e.median().cells(), " | "))
	}
	_, err := io.WriteString(out, text.String())
	if page != "" {
		err = errors.Join(err, replaceRun(page, text.String()))
	}
	return errors.Join(err, missed)
}

const runBegins, runEnds = "<!-- make bench writes what follows -->\n", "<!-- end of the run -->\n"

func replaceRun(page, run string) error {
	data, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(data), runBegins)
	_, after, found := strings.Cut(rest, runEnds)
	if !found {
		return fmt.Errorf("%s has no place for a run", page)
	}
	return os.WriteFile(page, []byte(before+runBegins+run+runEnds+after), 0o644)
}

// draw charts the rates on the orders workload, unless path is empty.
func (r *results) draw(path string) error {
	if path == "" {
		return nil
	}
	names := slices.DeleteFunc([]string{rawRead, toAvro, toReplica, replicaRead, debeziumRead, loopRead}, func(name string) bool { return r.find(orders, name) == nil })
	if len(names) == 0 {
		return errors.New("the chart needs the orders workload")
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(r.wall(orders, a), r.wall(orders, b)) })
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="%d" font-family="sans-serif" font-size="14">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="24" font-weight="bold">Changes a second, on the orders workload</text>
`, 48+30*len(names))
	for i, name := range names {
		y, width, colour := 40+30*i, 420*r.wall(orders, names[0])/r.wall(orders, name), "#9aa5b1"
		if strings.HasPrefix(name, "Millrace") {
			colour = "#0b6bcb"
		}
		fmt.Fprintf(&svg, `<text x="200" y="%d" text-anchor="end">%s</text><rect x="208" y="%d" width="%.0f" height="22" fill="%s"/><text x="%.0f" y="%[1]d">%[7]s</text>`+"\n",
			y+16, html.EscapeString(name), y, width, colour, 214+width, humanize.Comma(int64(math.Round(ordersChanges/1000/r.wall(orders, name)))*1000))
	}
	return os.WriteFile(path, []byte(svg.String()+"</svg>\n"), 0o644)
}
