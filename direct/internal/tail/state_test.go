package tail

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARequestIsNotBlamedForTheEndOfItsSubscription(t *testing.T) {
	failure := errors.New("failure")
	onOwnCursor := []State{CheckingCursor, Proving, PassingRemoved, Terminating, CheckingRefused, CheckingBacklog}
	for name, c := range map[string]struct {
		sub    Status
		goesOn []State
	}{
		"healthy":         {Status{}, nil},
		"connection lost": {Status{Err: failure}, nil},
		"closed itself":   {Status{Closed: true}, onOwnCursor},
		"unloaded":        {Status{Err: failure, Unloaded: true}, append([]State{Confirming, FindingLogEnd}, onOwnCursor...)},
	} {
		for state := Subscribing; state < Ended; state++ {
			tail := Tail{state: state}
			tail.Failed(failure, c.sub)
			if slices.Contains(c.goesOn, state) {
				assert.NoError(t, tail.Err(), "%s, while %v", name, state)
				assert.NotEqual(t, state, tail.State())
			} else {
				assert.Same(t, failure, tail.Err(), "%s, while %v", name, state)
				assert.Equal(t, Ended, tail.State())
			}
		}
	}
}
