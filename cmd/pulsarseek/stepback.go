package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/position"
)

const (
	// heldBytes is how much the programs behind a pipe may have taken and not yet handled. A pipe
	// carries no receipts, so this is a bound, far above the buffers of the usual tools.
	heldBytes = 16 << 20
	// trailStep is the least output between two saves that a trail keeps.
	trailStep = 1 << 20
)

// A trail is the saves of this run that it may have to go back to, oldest first.
type trail []savePoint

// A savePoint is a checkpoint, and how much output had been written by then.
type savePoint struct {
	written int64
	set     position.Set
}

func (t *trail) add(written int64, set position.Set) {
	points, point := *t, savePoint{written, set}
	switch last := len(points) - 1; {
	case last >= 0 && points[last].written == written: // the filters have left out all in between
		points[last] = point
	case last < 0 || written-points[last].written >= trailStep:
		points = append(points, point)
	}
	*t = points[points.indexBefore(written):]
}

// before gives the newest save that is heldBytes or more before written, or else the run's start.
func (t trail) before(written int64) savePoint { return t[t.indexBefore(written)] }

func (t trail) indexBefore(written int64) (index int) {
	for index+1 < len(t) && t[index+1].written <= written-heldBytes {
		index++
	}
	return index
}

// stepBack takes back the saves of lines that the output's reader may have dropped when it went.
func (s *saver) stepBack(ctx context.Context) error {
	s.abort()
	_ = s.awaitSave() // whatever it has saved is taken back
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopPatience)
	defer cancel()
	back := s.trail.before(s.out.Written()).set
	err := s.tracker.Rewind(ctx, back)
	if errors.Is(err, checkpoint.ErrFenced) {
		return err
	}
	if err != nil {
		return fmt.Errorf("the output was closed early, and the checkpoint is past lines that may not have been handled: "+
			"move it back with 'checkpoint set', as this run could not: %w", err)
	}
	s.console.notef("the output was closed early, so the next run prints again what may not have been handled")
	return nil
}
