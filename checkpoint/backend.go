package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"github.com/pulsarseek/pulsarseek/position"
)

// A Backend holds one value for each name, with compare-and-set. That is all
// that [NewStore] needs to make a Store. In both methods nil means "no value".
// They may be called concurrently, and must not change the slices passed in.
type Backend interface {
	// Get returns the newest value, and creates nothing.
	Get(ctx context.Context, name string) ([]byte, error)
	// CompareAndSet atomically replaces the value with next if it equals old, and
	// reports whether it did. The change must be durable before it returns true.
	CompareAndSet(ctx context.Context, name string, old, next []byte) (bool, error)
}

// NewStore returns a Store that keeps each view's record as one value of b.
// It is Durable.
func NewStore(b Backend) Store { return backed{b} }

type backed struct{ backend Backend }

func (s backed) Load(ctx context.Context, name string) (Record, error) {
	data, err := s.get(ctx, name)
	if err != nil {
		return Record{}, err
	}
	return decodeNamed(name, data)
}

func (s backed) Claim(ctx context.Context, view View, partitions []string, start position.Set) (Record, Tokens, error) {
	view, err := view.canonical()
	if err != nil {
		return Record{}, nil, err
	}
	tokens, err := newTokens(partitions)
	if err != nil {
		return Record{}, nil, err
	}
	r, err := s.update(ctx, view.Name, &Record{View: view, Set: start}, func(r *Record) error {
		return r.claim(view, tokens)
	})
	if err != nil {
		return Record{}, nil, err
	}
	return r, tokens, nil
}

func (s backed) Save(ctx context.Context, name string, tokens Tokens, set position.Set) error {
	_, err := s.update(ctx, name, &Record{View: View{Name: name}}, func(r *Record) error {
		return r.save(tokens, set)
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

func (s backed) Update(ctx context.Context, name string, change func(*Record) error) (Record, error) {
	return s.update(ctx, name, nil, func(r *Record) error {
		if err := change(r); err != nil {
			return err
		}
		return r.checkChanged(name)
	})
}

func (s backed) Rewind(ctx context.Context, view View, to position.Set) error {
	view, err := view.canonical()
	if err != nil {
		return err
	}
	_, err = s.update(ctx, view.Name, &Record{}, func(r *Record) error {
		*r = Record{View: view, Set: to}
		return nil
	})
	return err
}

func (s backed) Delete(ctx context.Context, name string) error {
	return s.replace(ctx, name, func(old []byte) ([]byte, error) {
		_, err := decodeNamed(name, old)
		if errors.Is(err, ErrMismatch) {
			return nil, err
		}
		return nil, nil
	})
}

func (backed) Durable() bool { return true }

// update applies change to the stored record, and stores the result. If there is no
// record it starts from ifMissing, or else fails with ErrNotFound.
func (s backed) update(ctx context.Context, name string, ifMissing *Record, change func(*Record) error) (Record, error) {
	var r Record
	err := s.replace(ctx, name, func(old []byte) (next []byte, err error) {
		if old == nil && ifMissing != nil {
			r = *ifMissing
		} else {
			r, err = decodeNamed(name, old)
		}
		if err != nil {
			return nil, err
		}
		if err := change(&r); err != nil {
			return nil, err
		}
		r.stamp()
		return r.Encode()
	})
	if err != nil {
		return Record{}, err
	}
	return r, nil
}

// replace tries again for as long as other writers get in first.
func (s backed) replace(ctx context.Context, name string, change func(old []byte) ([]byte, error)) error {
	for {
		old, err := s.get(ctx, name)
		if err != nil {
			return err
		}
		next, err := change(old)
		if err != nil || old == nil && next == nil {
			return err
		}
		done, err := s.backend.CompareAndSet(ctx, name, old, next)
		if done || err != nil {
			return err
		}
	}
}

func (s backed) get(ctx context.Context, name string) ([]byte, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return s.backend.Get(ctx, name)
}

func decodeNamed(name string, data []byte) (Record, error) {
	if data == nil {
		return Record{}, fmt.Errorf("%w is saved for %q", ErrNotFound, name)
	}
	r, err := Decode(data)
	if err != nil {
		return Record{}, fmt.Errorf("view %q: %w", name, err)
	}
	if r.Name != name {
		return Record{}, otherView(r.Name, name)
	}
	return r, nil
}
