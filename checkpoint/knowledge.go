package checkpoint

import (
	"maps"
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// knowledge is what a Tracker knows of the record. Its methods run under the Tracker's lock.
type knowledge struct {
	// claims has the last claim of each partition, by its Key.
	claims map[layout.Name]claim
	saved  mark.Set
	// clock puts loads and changes in order. learnt is when the record was read that saved comes from.
	clock, learnt uint64
}

type claim struct {
	partition layout.Name // as it was claimed
	token     Token
	state     claimState
}

type claimState int

const (
	// released is also the state of a partition that was never claimed. The token is
	// kept while it is in force, to tell it from another writer's.
	released claimState = iota
	// owned partitions are saved and confirmed.
	owned
	// retiring partitions are neither, as a Retire may have voided their tokens.
	retiring
)

func (k *knowledge) now() uint64 {
	k.clock++
	return k.clock
}

func (k *knowledge) claimOf(partition layout.Name) claim { return k.claims[partition.Key()] }

func (k *knowledge) owns(partition layout.Name) bool { return k.claimOf(partition).state == owned }

// stillOwns reports whether the partition is owned by the same token as in some earlier tokens, by Key.
func (k *knowledge) stillOwns(partition layout.Name, earlier map[layout.Name]Token) bool {
	c := k.claimOf(partition)
	return c.state == owned && c.token == earlier[partition.Key()]
}

func (k *knowledge) owned() []layout.Name {
	var partitions []layout.Name
	for _, c := range k.claims {
		if c.state == owned {
			partitions = append(partitions, c.partition)
		}
	}
	slices.SortFunc(partitions, layout.Name.Compare)
	return partitions
}

// tokensOf leaves out the partitions that are not owned.
func (k *knowledge) tokensOf(partitions []layout.Name) Tokens {
	tokens := make(Tokens, len(partitions))
	for _, partition := range partitions {
		c := k.claimOf(partition)
		if c.state == owned {
			tokens[c.partition.String()] = c.token
		}
	}
	return tokens
}

func (k *knowledge) own(tokens Tokens) {
	for name, token := range tokens {
		partition := layout.Of(name)
		k.claims[partition.Key()] = claim{partition, token, owned}
	}
}

func (k *knowledge) release(partition layout.Name) { k.setState(partition, released) }

// setState does nothing to a partition that is released.
func (k *knowledge) setState(partition layout.Name, state claimState) {
	c := k.claimOf(partition)
	if c.state != released {
		c.state = state
		k.claims[partition.Key()] = c
	}
}

// beginRetiring returns the tokens that must be in force for the partitions to be retired.
func (k *knowledge) beginRetiring(staying, leaving []layout.Name) Tokens {
	tokens := k.tokensOf(staying)
	for _, partition := range leaving {
		k.setState(partition, retiring)
		c := k.claimOf(partition)
		if c.state == retiring {
			tokens[c.partition.String()] = c.token
		}
	}
	return tokens
}

func (k *knowledge) unsaved(set mark.Set) mark.Set {
	return set.Filter(func(part mark.Progress) bool {
		saved, _ := k.saved.Get(part.Partition)
		return k.owns(part.Partition) && part != saved && part.Covers(saved)
	})
}

// noteSaved leaves out the partitions that have been given up since, as they may have left the record.
func (k *knowledge) noteSaved(set mark.Set, used Tokens) {
	byKey := used.byKey()
	stillOwned := set.Filter(func(part mark.Progress) bool { return k.stillOwns(part.Partition, byKey) })
	k.saved, _ = advance(k.saved, stillOwned)
}

// learn takes in a record that was read at some moment, unless a later one is known.
func (k *knowledge) learn(record Record, at uint64) {
	if at < k.learnt {
		return
	}
	inForce := record.Tokens.byKey()
	// Our own saves may be newer than the record, where it shows that the partition is ours.
	ours := k.saved.Filter(func(part mark.Progress) bool { return k.stillOwns(part.Partition, inForce) })
	k.saved, _ = advance(mark.Set(record.Set), ours)
	k.learnt = at
	maps.DeleteFunc(k.claims, func(key layout.Name, c claim) bool { return c.state == released && c.token != inForce[key] })
}
