package meter

import (
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/table"
)

// A Table is a *table.Table of any type of value.
type Table = interface {
	Status() projection.Status
	Undecodable() []*table.DecodeError
}

var undecodable = &Metric{"undecodable.keys", "", false, nil, "Keys of a table whose newest value does not decode."}

func collectTable(t Table, emit Emit) (listed map[string]bool) {
	emit(undecodable, float64(len(t.Undecodable())))
	return collectProjection(t.Status(), emit)
}
