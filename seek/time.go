package seek

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"
)

// errNotATime means that text does not have the shape of a time. Any other error
// from this file is about text that does.
var errNotATime = errors.New("not a time")

// parseTime reads folded text.
func parseTime(text string, now time.Time) (time.Time, error) {
	const longest = 100 // longer than any time; bounds the arithmetic below
	if len(text) > longest {
		return time.Time{}, errNotATime
	}
	for _, parse := range []func(string, time.Time) (time.Time, error){parseEpoch, parseRelative, parseCalendar} {
		t, err := parse(text, now)
		switch {
		case errors.Is(err, errNotATime):
			continue
		case err == nil && (t.UTC().Year() < 0 || t.UTC().Year() > 9999):
			return time.Time{}, errOutOfRange
		}
		return t, err
	}
	return time.Time{}, errNotATime
}

var errOutOfRange = errors.New("it is too far off: write a nearer time, or earliest or latest")

var epoch = regexp.MustCompile(`^(?:(@) ?)?((\d+)(?:\.\d+)?)(ms)?$`)

// parseEpoch takes a bare number's unit from its length, which is safe for times
// from 2001 to 2286. With an @, it is seconds unless it says otherwise.
func parseEpoch(text string, now time.Time) (time.Time, error) {
	m := epoch.FindStringSubmatch(text)
	if m == nil || m[1] == "" && m[4] != "" {
		return time.Time{}, errNotATime
	}
	marked, number, digits := m[1] != "", m[2], m[3]
	var unit time.Duration
	switch {
	case m[4] != "" || !marked && len(digits) == 13:
		unit = time.Millisecond
	case marked || len(digits) == 9 || len(digits) == 10:
		unit = time.Second
	case len(digits) == 16:
		unit = time.Microsecond
	case len(digits) == 19:
		unit = time.Nanosecond
	default:
		return time.Time{}, unclearNumber(number)
	}
	seconds, nanos := new(big.Int).QuoRem(scale(number, unit), big.NewInt(int64(time.Second)), new(big.Int))
	if seconds.BitLen() > 40 {
		return time.Time{}, errOutOfRange
	}
	t := time.Unix(seconds.Int64(), nanos.Int64()).In(now.Location())
	if date, _, ok := packedDate(number); ok && !marked && date.Sub(now).Abs() < t.Sub(now).Abs() {
		return time.Time{}, unclearNumber(number)
	}
	return t, nil
}

// packedDate reads digits such as 20260304 as a date, and gives its usual spelling.
func packedDate(digits string) (date time.Time, spelling string, ok bool) {
	const packed = "20060102150405"
	if len(digits) < 4 || len(digits) > len(packed) || len(digits)%2 != 0 {
		return time.Time{}, "", false
	}
	date, err := time.Parse(packed[:len(digits)], digits)
	if err != nil || date.Year() < 1970 || date.Year() > 2200 {
		return time.Time{}, "", false
	}
	if len(digits) > len("20060102") {
		return date, date.Format(time.DateTime), true
	}
	return date, date.Format(time.DateOnly), true
}

func unclearNumber(number string) error {
	if _, spelling, ok := packedDate(number); ok {
		return fmt.Errorf("it could be a date or an epoch time: write %q for the date, or @%s for epoch seconds", spelling, number)
	}
	return fmt.Errorf("a bare number is an epoch time only with 10 digits (seconds) or 13 (milliseconds): "+
		`write @%[1]s for seconds, @%[1]sms for milliseconds, "last N" for a count, or ledger:entry for a position`, number)
}

// scale gives a decimal number of units in whole nanoseconds, without overflow.
func scale(decimal string, unit time.Duration) *big.Int {
	whole, fraction, _ := strings.Cut(decimal, ".")
	n, _ := new(big.Int).SetString(whole+fraction, 10) // callers have matched digits
	n.Mul(n, big.NewInt(int64(unit)))
	return n.Quo(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(len(fraction))), nil))
}

const termPattern = `(\d+(?:\.\d+)?|\.\d+) ?([a-zµμ]+)`

var (
	term     = regexp.MustCompile(termPattern)
	relative = regexp.MustCompile(`^(?:(?:now ?)?([+-]) ?|(in) )?((?:` + termPattern + `(?:,? (?:and )?)?)+?)(?: (ago))?$`)
	unitless = regexp.MustCompile(`^(?:(?:now ?)?[+-] ?\d+(?:\.\d+)?|\d+ ago)$`)
)

func unitOf(name string) (time.Duration, error) {
	switch name {
	case "ns":
		return time.Nanosecond, nil
	case "us", "µs", "μs":
		return time.Microsecond, nil
	case "ms":
		return time.Millisecond, nil
	case "s":
		return time.Second, nil
	}
	switch strings.TrimSuffix(name, "s") {
	case "millisecond":
		return time.Millisecond, nil
	case "sec", "second":
		return time.Second, nil
	case "m", "min", "minute":
		return time.Minute, nil
	case "h", "hr", "hour":
		return time.Hour, nil
	case "d", "day":
		return 24 * time.Hour, nil
	case "w", "wk", "week":
		return 7 * 24 * time.Hour, nil
	case "mo", "month", "y", "yr", "year":
		return 0, errors.New(`months and years have no fixed length: write days, as in "30d ago", or a date`)
	}
	return 0, errNotATime
}

func parseRelative(text string, now time.Time) (time.Time, error) {
	if text == "now" {
		return now, nil
	}
	if unitless.MatchString(text) {
		return time.Time{}, errors.New(`it has no unit: write one of s, m, h, d and w, as in -90m, or "last 90" for a count of messages`)
	}
	m := relative.FindStringSubmatch(text)
	if m == nil {
		return time.Time{}, errNotATime
	}
	direction, length, ago := m[1]+m[2], m[3], m[6] != ""
	total := new(big.Int)
	for _, part := range term.FindAllStringSubmatch(length, -1) {
		unit, err := unitOf(part[2])
		if err != nil {
			return time.Time{}, err
		}
		total.Add(total, scale(part[1], unit))
	}
	switch {
	case ago == (direction != ""):
		return time.Time{}, fmt.Errorf("it could be before or after now: write %q or %q", length+" ago", "in "+length)
	case !total.IsInt64():
		return time.Time{}, errOutOfRange
	case ago || direction == "-":
		total.Neg(total)
	}
	return now.Add(time.Duration(total.Int64())), nil
}
