package checkpoint

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

const maxNameBytes = 255

// A View says whose checkpoint a record is, and what it is a checkpoint of.
type View struct {
	// Name identifies the view in its store: 1 to 255 bytes of printable text.
	Name string `json:"name"`
	// Topics and Pattern are what the view reads, as in reader.Options. The order
	// of Topics, and whether their names are short or full, make no difference.
	Topics  []string `json:"topics"`
	Pattern string   `json:"pattern,omitempty"`
	// Definition is your own version of how the view is built. Change it when
	// what has been built so far is no longer right.
	Definition string `json:"definition"`
	// Reading tells tools how the view reads, or is nil if that is not known.
	// A difference in it is no mismatch.
	Reading *Reading `json:"reading,omitempty"`
}

// Reading is what a tool must know to judge or move a checkpoint as its view would.
type Reading struct {
	// Compacted says that the view reads the compacted topic.
	Compacted bool `json:"compacted"`
	// Holds says that the view keeps a retention hold, where the broker allows one.
	Holds bool `json:"holds"`
}

// Check returns ErrMismatch unless v and want have the same name, topics and
// definition.
func (v View) Check(want View) error {
	want, err := want.canonical()
	if err != nil {
		return err
	}
	v, err = v.canonical()
	if err != nil {
		return err
	}
	switch {
	case v.Name != want.Name:
		return otherView(v.Name, want.Name)
	case v.Definition != want.Definition:
		return fmt.Errorf("%w: %q was saved for definition %q, not %q: rebuild the view, or run the definition that saved it",
			ErrMismatch, v.Name, v.Definition, want.Definition)
	case !slices.Equal(v.Topics, want.Topics) || v.Pattern != want.Pattern:
		return fmt.Errorf("%w: %q %w (%s, not %s): use another checkpoint",
			ErrMismatch, v.Name, mark.ErrOtherTopics, v.describeTopics(), want.describeTopics())
	}
	return nil
}

func otherView(stored, wanted string) error {
	return fmt.Errorf("%w: it belongs to the view %q, not %q: give each view a checkpoint of its own", ErrMismatch, stored, wanted)
}

func (v View) describeTopics() string {
	if v.Pattern == "" {
		return fmt.Sprintf("topics %q", v.Topics)
	}
	return fmt.Sprintf("topics %q and pattern %q", v.Topics, v.Pattern)
}

// canonical checks v and gives it sorted, full topic names.
func (v View) canonical() (View, error) {
	if err := checkName(v.Name); err != nil {
		return View{}, err
	}
	if len(v.Topics) == 0 && v.Pattern == "" {
		return View{}, fmt.Errorf("view %q has no topics: set Topics or Pattern", v.Name)
	}
	// JSON would replace the bad bytes, and the record would never match again.
	if !utf8.ValidString(v.Definition) || !utf8.ValidString(v.Pattern) {
		return View{}, fmt.Errorf("view %q has a definition or pattern that is not UTF-8: use text", v.Name)
	}
	topics := make([]string, len(v.Topics))
	for i, topic := range v.Topics {
		name, err := layout.Accept(topic)
		if err != nil {
			return View{}, fmt.Errorf("view %q: %w", v.Name, err)
		}
		topics[i] = name.String()
	}
	slices.Sort(topics)
	v.Topics = slices.Compact(topics)
	return v, nil
}

func checkName(name string) error {
	switch {
	case name == "":
		return errors.New("the view has no name: give it one, such as \"orders-index\"")
	case len(name) > maxNameBytes:
		return fmt.Errorf("the view's name has %d bytes: use at most %d", len(name), maxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("the view's name %q has unprintable characters: remove them", name)
	}
	return nil
}
