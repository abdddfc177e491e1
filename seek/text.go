package seek

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/typed"
	"github.com/pulsarseek/pulsarseek/position"
)

// String gives t in a form that Parse reads back, with times in UTC. The zero
// Target is the empty string.
func (t Target) String() string {
	spec := t.spec()
	switch spec.Kind {
	case mark.Earliest:
		return "earliest"
	case mark.Latest:
		return "latest"
	case mark.At:
		return "at " + describe(spec.ID)
	case mark.After:
		return "after " + describe(spec.ID)
	case mark.Time:
		return spec.Time.UTC().Format(time.RFC3339Nano)
	case mark.Last:
		return "last " + strconv.Itoa(spec.N)
	case mark.Resume:
		set, _ := position.Set(spec.Set).MarshalJSON() // every Set has a JSON form
		return "resume " + string(set)
	case mark.PerPartition:
		texts := make(map[string]string, len(spec.Each))
		for name, each := range spec.Each {
			texts[name] = target(each).String()
		}
		object, _ := json.Marshal(texts) // as has every map of strings
		if spec.Others == nil {
			return "each " + string(object)
		}
		return "each " + string(object) + " else " + target(*spec.Others).String()
	default:
		return ""
	}
}

func describe(id mark.ID) string {
	if id.IsZero() {
		return "none"
	}
	return id.String()
}

// MarshalText writes String. It fails if that could not be read back, as with
// At of a zero Position, or a year after 9999.
func (t Target) MarshalText() ([]byte, error) {
	text := []byte(t.String())
	if err := new(Target).UnmarshalText(text); err != nil {
		return nil, fmt.Errorf("cannot write %w", err)
	}
	return text, nil
}

// UnmarshalText is Parse as of now, in the local zone, except that empty text is
// the zero Target. With it, a Target works in flag.TextVar and in JSON.
func (t *Target) UnmarshalText(text []byte) error {
	if typed.Trim(string(text)) == "" {
		*t = Target{}
		return nil
	}
	parsed, err := Parse(string(text), time.Now())
	if err == nil {
		*t = parsed
	}
	return err
}
