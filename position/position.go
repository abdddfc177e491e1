// Package position says where a message is, and how far a topic has been read.
package position

import "github.com/pulsarseek/pulsarseek/internal/mark"

// A Position names one message of a partition.
type Position mark.ID

// A Set says how far each partition has been read.
type Set mark.Set
