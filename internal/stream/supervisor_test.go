package stream

import (
	"errors"
	"testing"
	"time"

	"millrace/change"
	"millrace/reader"
)

func TestWhatIsFatal(t *testing.T) {
	passing, wrong, down := errors.New("broken pipe"), &change.Problem{}, &change.Problem{Outage: true}
	worked, reached := record{worked: true, reached: true}, record{reached: true}
	for name, c := range map[string]struct {
		fault fault
		fatal bool
	}{
		"a first start with no source":        {fault{err: down, sole: true}, true},
		"a restart with a wrong password":     {fault{err: wrong, record: reached, sole: true}, true},
		"a restart during an outage":          {fault{err: down, record: reached, sole: true}, false},
		"a wrong password after a long wait":  {fault{err: wrong, record: reached, sole: true, lasted: time.Hour}, false},
		"a password that is changed later":    {fault{err: wrong, record: worked, sole: true}, false},
		"a connection that breaks at a start": {fault{err: passing, sole: true}, false},
		"one of several, or a resumed one":    {fault{err: wrong}, false},
		"a job that nothing depends on":       {fault{err: wrong, optional: true, sole: true, awaited: true}, false},
		"catching up with no source":          {fault{err: down, record: reached, awaited: true}, true},
		"catching up through a short outage":  {fault{err: down, record: worked, awaited: true}, false},
		"catching up through a long outage":   {fault{err: down, record: worked, awaited: true, lasted: time.Hour}, true},
		"catching up with a problem":          {fault{err: wrong, record: worked, awaited: true}, true},
		"catching up but for some tables":     {fault{err: reader.NewIncomplete(passing), record: worked, awaited: true}, true},
	} {
		if got := c.fault.fatal(); got != c.fatal {
			t.Errorf("%s: fatal is %v", name, got)
		}
	}
}
