package change

import "errors"

// Problem is an error that the operator must fix. Any other error may pass by itself.
// The stream's supervisor decides whether an error ends the run.
type Problem struct {
	Cause string
	Fix   string
	Err   error
	// Outage is true if the settings may be right, and what they name is down or broken.
	Outage bool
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
