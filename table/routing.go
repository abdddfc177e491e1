package table

import (
	"math"
	"slices"
	"unicode/utf16"

	"github.com/spaolacci/murmur3"

	"github.com/pulsarseek/pulsarseek/internal/layout"
)

// A routing finds out whether keys may have moved among a topic's partitions, as they do when it grows.
// The broker does not say. But if one of the clients' hashes puts every key where it is, none has.
type routing struct {
	// counts and hashes are by topic: how many partitions it has, and the hashes that fit its keys so far.
	counts map[layout.Name]int32
	hashes map[layout.Name][]keyHash
}

type keyHash func(key string) uint32

func newRouting(partitions []layout.Name) *routing {
	r := &routing{counts: map[layout.Name]int32{}, hashes: map[layout.Name][]keyHash{}}
	for _, partition := range partitions {
		topic, index := partition.Topic(), partition.Index()
		r.counts[topic] = max(r.counts[topic], index+1)
		r.hashes[topic] = []keyHash{goDefaultHash, javaDefaultHash, murmurHash}
	}
	return r
}

// fits takes in one more key, and reports whether some hash still explains all of its topic's.
func (r *routing) fits(partition layout.Name, key string) bool {
	topic, index := partition.Topic(), partition.Index()
	count := r.counts[topic]
	if count <= 1 {
		return true
	}
	r.hashes[topic] = slices.DeleteFunc(r.hashes[topic], func(hash keyHash) bool { return hash(key)%uint32(count) != uint32(index) })
	return len(r.hashes[topic]) > 0
}

// goDefaultHash is the Go client's JavaStringHash. Unlike Java's, it goes by bytes and keeps the top bit.
func goDefaultHash(key string) (sum uint32) {
	for _, b := range []byte(key) {
		sum = 31*sum + uint32(b)
	}
	return sum
}

func javaDefaultHash(key string) (sum uint32) {
	for _, unit := range utf16.Encode([]rune(key)) {
		sum = 31*sum + uint32(unit)
	}
	return sum & math.MaxInt32
}

func murmurHash(key string) uint32 {
	hash := murmur3.New32()
	_, _ = hash.Write([]byte(key)) // it cannot fail
	return hash.Sum32() & math.MaxInt32
}
