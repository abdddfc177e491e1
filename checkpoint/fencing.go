package checkpoint

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/version"
	"github.com/pulsarseek/pulsarseek/position"
)

// errUnchanged ends an update that has nothing to write.
var errUnchanged = errors.New("unchanged")

func newTokens(partitions []string) (Tokens, error) {
	token := Token(rand.Text())
	tokens := make(Tokens, len(partitions))
	for _, partition := range partitions {
		full, err := layout.Accept(partition)
		if err != nil {
			return nil, fmt.Errorf("claiming a partition: %w", err)
		}
		tokens[full.String()] = token
	}
	return tokens, nil
}

// byKey indexes tokens as a Set does its partitions, so that a plain topic and
// its partition 0 cannot have an owner each.
func (t Tokens) byKey() map[layout.Name]Token {
	keyed := make(map[layout.Name]Token, len(t))
	for partition, token := range t {
		keyed[layout.Of(partition).Key()] = token
	}
	return keyed
}

func (r *Record) claim(view View, tokens Tokens) error {
	if err := r.Check(view); err != nil {
		return err
	}
	claimed, next := tokens.byKey(), maps.Clone(tokens)
	for partition, token := range r.Tokens {
		if claimed[layout.Of(partition).Key()] == "" {
			next[partition] = token
		}
	}
	r.Tokens = next
	if view.Reading != nil {
		r.Reading = view.Reading
	}
	return nil
}

// checkChanged keeps an Update from storing a record that could not be loaded or saved to.
func (r *Record) checkChanged(name string) error {
	if r.Name != name {
		return fmt.Errorf("an update cannot rename the view %q to %q: rewind the new name to its checkpoint instead", name, r.Name)
	}
	view, err := r.canonical()
	if err != nil {
		return err
	}
	r.View = view
	for partition, token := range r.Tokens {
		full, err := layout.Accept(partition)
		if err != nil || full.String() != partition || token == "" {
			return fmt.Errorf("an update has left a token for %q that no claim gave: only remove tokens", partition)
		}
	}
	return nil
}

func (r *Record) save(tokens Tokens, set position.Set) error {
	lost, held := r.void(tokens), tokens.byKey()
	for part := range mark.Set(set).All() {
		_, hasToken := held[part.Partition.Key()]
		if !hasToken {
			lost = append(lost, part.Partition)
		}
	}
	if err := r.fenceOut(lost); err != nil {
		return err
	}
	advanced, isTaken := advance(mark.Set(r.Set), mark.Set(set))
	if !isTaken {
		return errUnchanged
	}
	r.Set = position.Set(advanced)
	return nil
}

// retire moves the staying partitions forward and takes the leaving ones out, if the tokens are in force.
func (r *Record) retire(tokens Tokens, staying, leaving mark.Set) error {
	saved, inForce := mark.Set(r.Set), r.Tokens.byKey()
	hasLeft := func(partition layout.Name) bool {
		_, isLeaving := leaving.Get(partition)
		_, isSaved := saved.Get(partition)
		return isLeaving && !isSaved && inForce[partition.Key()] == ""
	}
	if err := r.fenceOut(slices.DeleteFunc(r.void(tokens), hasLeft)); err != nil {
		return err
	}
	leaves := func(partition layout.Name) bool {
		reached, isLeaving := leaving.Get(partition)
		stored, _ := saved.Get(partition)
		return isLeaving && reached.Covers(stored)
	}
	kept := saved.Filter(func(part mark.Progress) bool { return !leaves(part.Partition) })
	kept, _ = advance(kept, staying)
	r.Set = position.Set(kept)
	maps.DeleteFunc(r.Tokens, func(partition string, _ Token) bool { return leaves(layout.Of(partition)) })
	return nil
}

// void returns the partitions whose tokens are not in force.
func (r *Record) void(tokens Tokens) []layout.Name {
	inForce := r.Tokens.byKey()
	var lost []layout.Name
	for name, token := range tokens {
		partition := layout.Of(name)
		if token == "" || inForce[partition.Key()] != token {
			lost = append(lost, partition)
		}
	}
	return lost
}

// fenceOut returns a *FencedError, or nil if no partition is lost.
func (r *Record) fenceOut(lost []layout.Name) error {
	if len(lost) == 0 {
		return nil
	}
	slices.SortFunc(lost, layout.Name.Compare)
	return &FencedError{Name: r.Name, Partitions: layout.Strings(lost)}
}

// advance returns saved with each partition of next that is not behind it, and whether there was one.
// At the same position the evidence of next wins, so that Replay can move on.
func advance(saved, next mark.Set) (advanced mark.Set, isTaken bool) {
	parts := slices.Collect(saved.All())
	for part := range next.All() {
		old, _ := saved.Get(part.Partition)
		if part.Covers(old) {
			parts = append(parts, part)
		}
	}
	if len(parts) == saved.Len() {
		return saved, false
	}
	return mark.NewSet(parts...), true
}

func (r *Record) stamp() {
	host, err := os.Hostname()
	if err != nil {
		host = "unknown"
	}
	r.Library = version.Module()
	r.Writer = fmt.Sprintf("%s:%d", host, os.Getpid())
	r.Time = time.Now().UTC().Round(0)
}
