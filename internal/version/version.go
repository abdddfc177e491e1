// Package version tells which version of this module is running.
package version

import (
	"runtime/debug"
	"sync"
)

const modulePath = "github.com/pulsarseek/pulsarseek"

// Module returns the version that the Go tool recorded, or "(devel)".
func Module() string { return module() }

var module = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if m.Path == modulePath && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
})
