// Package transform runs the Dataflow template's JavaScript functions.
//
// A script has the language and nothing else: no file, no network and no clock
// to wait on. TestScriptsAreConfined holds it to that.
package transform

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"

	"millrace/change"
)

// maxCalls bounds recursion.
const maxCalls = 2000

// Source is one file of a script.
type Source struct{ Name, Text string }

// Options say which function to run.
type Options struct {
	// Load returns the files, which are run in turn.
	Load     func(context.Context) ([]Source, error)
	Function string
	// Timeout is for one call. Reload is the time between two loads, or 0 for one only.
	Timeout, Reload time.Duration
	Now             func() time.Time
	Log             *slog.Logger
}

// Script implements dataflow.Transform. Each concurrent call of Apply has a copy of the script to itself. Refresh must not be called meanwhile.
type Script struct {
	Options
	sources []Source
	loaded  time.Time

	mu   sync.Mutex
	idle []*machine

	// ballast is never touched, so it takes no memory. It makes the collector run less often, since a script makes much garbage and keeps little.
	ballast []byte
}

// machine is one copy.
type machine struct {
	vm       *goja.Runtime
	function goja.Callable
	// event is the argument of the current call, and text what it was made of.
	event goja.Value
	text  string
}

// New returns a script that is loaded by its first Refresh.
func New(o Options) *Script {
	regexp2.DefaultMatchTimeout = o.Timeout // an interrupt does not reach into a match
	return &Script{Options: o, ballast: make([]byte, 64<<20)}
}

// Refresh loads the script if it is time. If a later version fails, the one before stays.
func (s *Script) Refresh(ctx context.Context) error {
	if s.sources != nil && (s.Reload == 0 || s.Now().Sub(s.loaded).Abs() < s.Reload) {
		return nil
	}
	s.loaded = s.Now()
	err := s.load(ctx)
	if err != nil && s.sources != nil && ctx.Err() == nil {
		s.Log.Warn("the transform cannot be loaded again, and stays as it was", "error", err)
		return nil
	}
	return err
}

func (s *Script) load(ctx context.Context) error {
	sources, err := s.Load(ctx)
	if err != nil || s.sources != nil && slices.Equal(sources, s.sources) {
		return err
	}
	m, err := s.compile(ctx, sources)
	if err != nil {
		return err
	}
	s.sources, s.idle = sources, []*machine{m}
	s.Log.Info("the transform is loaded", "function", s.Function, "files", len(sources))
	return nil
}

func (s *Script) compile(ctx context.Context, sources []Source) (*machine, error) {
	vm := goja.New()
	vm.SetParserOptions(parser.WithDisableSourceMaps) // which it would read from files
	vm.SetMaxCallStackSize(maxCalls)
	// What a script prints would put rows into the log.
	if _, err := vm.RunString("function print() {} var console = {log: print, info: print, warn: print, error: print, debug: print}"); err != nil {
		return nil, err
	}
	m := &machine{vm: vm}
	if err := m.speedUpParse(); err != nil {
		return nil, err
	}
	for _, source := range sources {
		if _, err := s.within(ctx, vm, func() (goja.Value, error) { return vm.RunScript(source.Name, source.Text) }); err != nil {
			return nil, &change.Problem{Cause: "cannot load " + source.Name, Err: err, Fix: "correct the script. It must be plain JavaScript, without Nashorn's Java extensions"}
		}
	}
	var ok bool
	if m.function, ok = goja.AssertFunction(vm.Get(s.Function)); !ok {
		return nil, &change.Problem{Cause: "the transform has no function " + s.Function, Fix: "give its name in transform_function"}
	}
	return m, nil
}

// borrow returns an idle copy, or else a new one.
func (s *Script) borrow(ctx context.Context) (*machine, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.idle) - 1
	if last < 0 {
		return s.compile(ctx, s.sources)
	}
	m := s.idle[last]
	s.idle = s.idle[:last]
	return m, nil
}

func (s *Script) giveBack(m *machine) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m.event, m.text = nil, ""
	s.idle = append(s.idle, m)
}

// within ends a run at the time-out. The text of what it throws is made in time too, since that runs the script's code.
func (s *Script) within(ctx context.Context, vm *goja.Runtime, run func() (goja.Value, error)) (result goja.Value, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() { vm.Interrupt(nil); close(interrupted) })
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("the transform has failed: %T", failure)
		}
		if !stop() {
			<-interrupted
			vm.ClearInterrupt()
			err = fmt.Errorf("the transform took longer than %v: %w", s.Timeout, ctx.Err())
		}
	}()
	if result, err = run(); errors.As(err, new(*goja.StackOverflowError)) {
		return nil, errors.New("the transform calls itself too deeply")
	} else if err != nil {
		return nil, errors.New("the transform threw: " + err.Error())
	}
	return result, nil
}

// Apply implements dataflow.Transform.
func (s *Script) Apply(ctx context.Context, event string) (string, error) {
	m, err := s.borrow(ctx)
	if err != nil {
		return "", err
	}
	defer s.giveBack(m)
	m.event, m.text = m.vm.ToValue(event), event
	result, err := s.within(ctx, m.vm, func() (goja.Value, error) { return m.function(goja.Undefined(), m.event) })
	switch {
	case err != nil || goja.IsUndefined(result) || goja.IsNull(result):
		return "", err
	case !goja.IsString(result):
		return "", errors.New("the transform returned something other than a string")
	}
	return result.String(), nil
}
