package seek

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/typed"
	"github.com/pulsarseek/pulsarseek/position"
)

// Parse reads a target as a person types it, in any letter case and with stray
// spaces:
//
//	earliest, latest
//	last 10
//	12:345:0:7, at 12:345, after 12:345    any form that position.Parse reads
//	2026-03-04T14:00:00Z                   RFC 3339
//	2026-03-04, 2026-03-04 14:00, 4 Mar 2026 2pm
//	now, today, today 14:00, yesterday 9am
//	1772632800, 1772632800000              epoch seconds or milliseconds
//	-90m, 2d ago, +1h, in 5 minutes        from now; a day is 24 hours
//	resume {...}                           a position.Set in JSON
//	each {"orders-partition-0": "last 5"} else latest
//
// A time with no zone is in now's location. What can be read in two ways is an
// error that gives the spelling for each: 03/04/2026, a local time that a clock
// change skips or repeats, or 14:00, which is both a time and an ID (id:14:00 is
// the ID).
func Parse(text string, now time.Time) (Target, error) {
	t, err := parser{now: now}.target(text)
	if err != nil {
		return Target{}, fmt.Errorf("target %s: %w", typed.Quote(text), err)
	}
	return t, nil
}

const (
	forms = "write earliest, latest, last 10, a time such as 2026-03-04T14:00:00Z, today 14:00 or 2h ago, " +
		"or a position such as 12:345 or after 12:345"
	maxNesting = 4
)

type parser struct {
	now     time.Time
	nesting int
}

var (
	// A clock time that is also ledger:entry or ledger:entry:partition.
	clockOrID = regexp.MustCompile(`^(?:[01]?\d|2[0-4]) ?: ?[0-5]\d(?: ?: ?[0-5]\d)?$`)
	// What was surely meant as an ID, so that position.Parse explains it best.
	meantAsID = regexp.MustCompile(`^(?:[(\[{]|(?:batch ?)?(?:message ?)?id ?[:=]|-?\d+ ?:)`)
	// Digits in threes, which position.Parse would take for the parts of an ID.
	grouped = regexp.MustCompile(`^[1-9]\d{0,2}(?:,\d{3})+$`)
)

func (p parser) target(text string) (Target, error) {
	text = typed.Trim(text)
	if rest, ok := typed.CutWord(text, "resume"); ok {
		return resume(rest)
	}
	if rest, ok := typed.CutWord(text, "each"); ok {
		return p.each(rest)
	}
	if rest, ok := typed.CutWord(text, "after"); ok {
		return p.beside(After, "after", rest)
	}
	if rest, ok := typed.CutWord(text, "at"); ok {
		return p.beside(At, "at", rest)
	}
	folded := typed.Fold(text)
	if rest, ok := typed.CutWord(folded, "last"); ok {
		return last(rest)
	}
	switch {
	case folded == "":
		return Target{}, errors.New("it is empty: " + forms)
	case folded == "earliest":
		return Earliest(), nil
	case folded == "latest":
		return Latest(), nil
	case clockOrID.MatchString(folded):
		return Target{}, timeOrID(folded, "")
	case grouped.MatchString(folded):
		return Target{}, errors.New("it could be one number or the parts of an ID: write a number without commas, or an ID in parentheses")
	case folded[0] == '{' && strings.Contains(folded, `"partitions"`):
		return resume(text)
	}
	if t, err := parseTime(folded, p.now); !errors.Is(err, errNotATime) {
		return Time(t), err
	}
	at, err := position.Parse(text)
	switch {
	case err == nil:
		return At(at), nil
	case meantAsID.MatchString(folded):
		return Target{}, errors.Unwrap(err)
	}
	return Target{}, errors.New("it is not a time or a position: " + forms)
}

func timeOrID(clock, word string) error {
	clock = strings.ReplaceAll(clock, " ", "")
	return fmt.Errorf("%s is both a time of day and a message ID: write %q for the time, or %q for the ID",
		clock, "today "+clock, strings.TrimSpace(word+" id:"+clock))
}

// beside reads the position that follows "at" or "after".
func (p parser) beside(build func(position.Position) Target, word, text string) (Target, error) {
	text = typed.Trim(strings.TrimPrefix(text, ":"))
	folded := typed.Fold(text)
	if clockOrID.MatchString(folded) {
		return Target{}, timeOrID(folded, word)
	}
	at, err := position.Parse(text)
	if err == nil {
		return build(at), nil
	}
	if _, timeErr := parseTime(folded, p.now); timeErr == nil {
		return Target{}, fmt.Errorf("%q takes a position: write a time alone, which means at or after it", word)
	}
	return Target{}, err
}

func last(count string) (Target, error) {
	count = strings.TrimSuffix(strings.TrimSuffix(count, " messages"), " message")
	count = strings.TrimSpace(strings.TrimPrefix(count, ":"))
	if grouped.MatchString(count) {
		count = strings.ReplaceAll(count, ",", "")
	}
	n, err := strconv.Atoi(count)
	if err != nil || n < 0 {
		return Target{}, errors.New(`"last" takes a number of messages, as in "last 10": write "latest" for the end, or "2h ago" for a time`)
	}
	return Last(n), nil
}

func resume(text string) (Target, error) {
	if !strings.HasPrefix(text, "{") {
		return Target{}, errors.New(`"resume" takes a position set in JSON`)
	}
	var set position.Set
	if err := set.UnmarshalJSON([]byte(text)); err != nil {
		return Target{}, err
	}
	return Resume(set), nil
}

var errEach = errors.New(`"each" takes names and targets in JSON, as in: each {"orders-partition-0": "last 5"} else latest`)

func (p parser) each(text string) (Target, error) {
	if p.nesting++; p.nesting > maxNesting {
		return Target{}, fmt.Errorf(`"each" is nested more than %d deep: list the partitions side by side`, maxNesting)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	if open, err := decoder.Token(); err != nil || open != json.Delim('{') {
		return Target{}, errEach
	}
	targets := map[string]Target{}
	for decoder.More() {
		name, value, err := member(decoder)
		if err != nil {
			return Target{}, errEach
		}
		if _, twice := targets[name]; twice {
			return Target{}, fmt.Errorf("%s has two targets: keep one", typed.Quote(name))
		}
		var t Target
		if value != "" {
			if t, err = p.target(value); err != nil {
				return Target{}, fmt.Errorf("for %s: %w", typed.Quote(name), err)
			}
		}
		targets[name] = t
	}
	if _, err := decoder.Token(); err != nil {
		return Target{}, errEach
	}
	rest := typed.Trim(text[decoder.InputOffset():])
	if rest == "" {
		return PerPartition(targets, Target{}), nil
	}
	rest, ok := typed.CutWord(rest, "else")
	if !ok {
		return Target{}, errEach
	}
	others, err := p.target(rest)
	if err != nil {
		return Target{}, fmt.Errorf(`after "else": %w`, err)
	}
	return PerPartition(targets, others), nil
}

// member reads one name and value of a JSON object of strings.
func member(decoder *json.Decoder) (name, value string, err error) {
	for _, into := range []*string{&name, &value} {
		token, err := decoder.Token()
		if err != nil {
			return "", "", err
		}
		var ok bool
		if *into, ok = token.(string); !ok {
			return "", "", errEach
		}
	}
	return name, value, nil
}
