package table

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
)

// catchPanics wraps each of the user's callbacks but Decode, whose panic is a DecodeError. They
// run on goroutines of the library, where a panic would end the process.
func (t *Table[V]) catchPanics() {
	o := &t.opts
	c := catcher{log: o.Reader.Logger.With("view", o.Name), last: &t.panicked}
	o.Hooks.Failed = catching(c, "Hooks.Failed", o.Hooks.Failed) // it does not hear of its own panic
	c.failed = o.Hooks.Failed

	onChange := o.OnChange
	if onChange != nil {
		o.OnChange = func(key string, value V, deleted bool) {
			defer c.catch("OnChange")
			onChange(key, value, deleted)
		}
	}
	o.OnError = catching(c, "OnError", o.OnError)
	o.Hooks.Handled = catching(c, "Hooks.Handled", o.Hooks.Handled)
	o.Hooks.Skipped = catching(c, "Hooks.Skipped", o.Hooks.Skipped)
	o.Hooks.Saved = catching(c, "Hooks.Saved", o.Hooks.Saved)

	o.Reader.OnGap = catching(c, "Reader.OnGap", o.Reader.OnGap)
	hooks := &o.Reader.Hooks
	hooks.Delivered = catching2(c, "Reader.Hooks.Delivered", hooks.Delivered)
	hooks.Reconnecting = catching2(c, "Reader.Hooks.Reconnecting", hooks.Reconnecting)
	hooks.DiscoveryFailed = catching(c, "Reader.Hooks.DiscoveryFailed", hooks.DiscoveryFailed)
	hooks.Seeked = catching(c, "Reader.Hooks.Seeked", hooks.Seeked)
	hooks.Gap = catching(c, "Reader.Hooks.Gap", hooks.Gap)
}

var errPanic = errors.New("panic")

// A catcher reports the panics of callbacks.
type catcher struct {
	log    *slog.Logger
	failed func(error) // or nil
	last   *atomic.Pointer[error]
}

// catch is deferred around a call of the named callback.
func (c catcher) catch(name string) {
	value := recover()
	if value == nil {
		return
	}
	cause, isError := value.(error)
	if !isError {
		cause = fmt.Errorf("%v", value)
	}
	err := fmt.Errorf("%w in %s: %w\n%s", errPanic, name, cause, debug.Stack())
	c.last.Store(&err)
	c.log.Warn("a callback panicked", "error", err)
	tell(c.failed, err)
}

// catching is nil for a callback that is.
func catching[A any](c catcher, name string, callback func(A)) func(A) {
	if callback == nil {
		return nil
	}
	return func(a A) {
		defer c.catch(name)
		callback(a)
	}
}

// catching2 is catching for two arguments.
func catching2[A, B any](c catcher, name string, callback func(A, B)) func(A, B) {
	if callback == nil {
		return nil
	}
	return func(a A, b B) {
		defer c.catch(name)
		callback(a, b)
	}
}

func tell[T any](hook func(T), value T) {
	if hook != nil {
		hook(value)
	}
}
