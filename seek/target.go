// Package seek says where to start or stop reading.
package seek

import "github.com/pulsarseek/pulsarseek/internal/mark"

// A Target names a place between two messages.
type Target mark.Target
