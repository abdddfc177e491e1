// Package runs lets this module's packages take a run of messages from a reader
// in one call, with a limit on bytes that the public API does not have.
package runs

import "context"

// A Func waits as Next does for one message, and then fills buf with what is in
// hand, until it has maxBytes of payload or more. It returns messages or an error.
type Func[M any] func(ctx context.Context, buf []M, maxBytes int64) (int, error)

func (f Func[M]) runs() Func[M] { return f }

// Of returns the Func that r embeds.
func Of[M any](r interface{ runs() Func[M] }) Func[M] { return r.runs() }
