package change

import "errors"

// Problem is an error that trying again will not mend: the operator must act.
// Every other error is retried.
type Problem struct {
	Cause string
	Fix   string
	Err   error
}

func (p *Problem) Error() string {
	text := p.Cause
	if p.Err != nil {
		text += " (" + p.Err.Error() + ")"
	}
	return text + ". Fix: " + p.Fix
}

func (p *Problem) Unwrap() error { return p.Err }

// IsProblem reports whether err needs the operator.
func IsProblem(err error) bool {
	var p *Problem
	return errors.As(err, &p)
}
