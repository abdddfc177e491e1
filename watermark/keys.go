package watermark

// A keyIndex chains each key's items in order, through item.nextOfKey. A chain
// holds all of its key's unfinished items, and nothing at or below the floor.
type keyIndex[K comparable] map[K]chain

type chain struct{ first, last uint64 }

// FinishKey ends all of one key's work at or below a position, as when a later
// update or a delete has made the earlier ones needless. It leaves alone other
// keys' work, and work that is observed afterwards.
func (w *Watermark[P, K]) FinishKey(key K, through P) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.keys == nil {
		w.keys = keyIndex[K]{}
		for seq := w.above.first; seq < w.above.end; seq++ {
			if !w.above.finished(seq) {
				w.index(seq)
			}
		}
	}
	c, ok := w.keys[key]
	if !ok {
		return
	}
	for ; ; c.first = w.above.at(c.first).nextOfKey {
		if !w.above.finished(c.first) {
			if w.compare(w.above.at(c.first).position, through) > 0 {
				w.keys[key] = c
				break
			}
			w.above.finish(c.first)
			w.unfinished--
		}
		if c.first == c.last {
			delete(w.keys, key)
			break
		}
	}
	w.raiseFloor()
}

// index appends an item to its key's chain.
func (w *Watermark[P, K]) index(seq uint64) {
	key := w.above.at(seq).key
	c, ok := w.keys[key]
	if ok {
		w.above.at(c.last).nextOfKey = seq
	} else {
		c.first = seq
	}
	c.last = seq
	w.keys[key] = c
}

// unindexBefore takes the items that the floor is about to pass off their chains.
func (w *Watermark[P, K]) unindexBefore(end uint64) {
	for seq := w.above.first; seq < end; seq++ {
		it := w.above.at(seq)
		switch c, ok := w.keys[it.key]; {
		case !ok || c.first != seq:
		case c.last == seq:
			delete(w.keys, it.key)
		default:
			w.keys[it.key] = chain{it.nextOfKey, c.last}
		}
	}
}
