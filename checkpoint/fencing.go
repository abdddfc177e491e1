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
		full, err := layout.Parse(partition)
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
	return nil
}

func (r *Record) amend(view View, a mark.Amendment) {
	if a.Topics {
		if r.Check(view) == nil {
			return
		}
		r.Topics, r.Pattern, r.Tokens = view.Topics, view.Pattern, nil
	}
	before, after := mark.Set(r.Set), a.Edit(mark.Set(r.Set))
	r.Set = position.Set(after)
	maps.DeleteFunc(r.Tokens, func(partition string, _ Token) bool {
		_, had := before.Get(layout.Of(partition))
		_, has := after.Get(layout.Of(partition))
		return had && !has
	})
}

func (r *Record) save(tokens Tokens, set position.Set) error {
	inForce, held := r.Tokens.byKey(), tokens.byKey()
	var lost []layout.Name
	for partition, token := range tokens {
		if token == "" || inForce[layout.Of(partition).Key()] != token {
			lost = append(lost, layout.Of(partition))
		}
	}
	saved := mark.Set(r.Set)
	parts := slices.Collect(saved.All())
	for p := range mark.Set(set).All() {
		if _, ok := held[p.Partition.Key()]; !ok {
			lost = append(lost, p.Partition)
		}
		// At the same position the new evidence wins, so that Replay can move on.
		if old, _ := saved.Get(p.Partition); p.Covers(old) {
			parts = append(parts, p)
		}
	}
	if len(lost) > 0 {
		slices.SortFunc(lost, layout.Name.Compare)
		return &FencedError{Name: r.Name, Partitions: layout.Strings(lost)}
	}
	if len(parts) == saved.Len() {
		return errUnchanged
	}
	r.Set = position.Set(mark.NewSet(parts...))
	return nil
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
