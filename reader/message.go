package reader

import "github.com/pulsarseek/pulsarseek/position"

// A Message is a pulsar.Message with more methods, chiefly [position.Message.Position]. It is
// safe to keep and to copy. Its Topic is the full name of its partition.
type Message = position.Message
