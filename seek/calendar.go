package seek

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Each date pattern ends with a group for what follows the date.
const (
	weekday   = `(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?`
	dayNumber = `(\d{1,2})(?:st|nd|rd|th)?`
	thenClock = `(?:(?:t|_|,? (?:at |t ?)?)(.+))?$`
)

var (
	namedDay   = regexp.MustCompile(`^(yesterday|today|tomorrow)` + thenClock)
	yearFirst  = regexp.MustCompile(`^(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})` + thenClock)
	packedISO  = regexp.MustCompile(`^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)?(.*)$`)
	yearLast   = regexp.MustCompile(`^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d{1,2})` + thenClock)
	dayFirst   = regexp.MustCompile(`^` + weekday + dayNumber + `[ -]([a-z]{3,})[.,]?[ -](\d{4})` + thenClock)
	monthFirst = regexp.MustCompile(`^` + weekday + `([a-z]{3,})\.? ` + dayNumber + `,? (\d{4})` + thenClock)
	unixDate   = regexp.MustCompile(`^` + weekday + `([a-z]{3}) (\d{1,2}) (\d+:.+) (\d{4})$`)

	clock = regexp.MustCompile(`^(\d{1,2})(?: ?: ?(\d\d)(?: ?: ?(\d\d)(?:[.,](\d+))?)?)?(?: ?([ap])\.?m\.?)?(?: ?(\D.*))?$`)
	// After an offset, Go prints the zone's name and its monotonic clock, and Java the region.
	offset   = regexp.MustCompile(`^(?:utc|gmt)?([+-])(\d{1,2})(?::?(\d\d))?(?: [a-z]+| [+-]\d+)?(?: m=[+-][\d.]+|\[[^\]]+\])?$`)
	zoneName = regexp.MustCompile(`^[a-z][a-z_/]*$`)
)

// parseCalendar reads a date, and the time of day that may follow it.
func parseCalendar(text string, now time.Time) (time.Time, error) {
	day, rest, err := parseDate(text, now)
	if errors.Is(err, errNotATime) {
		if m := clock.FindStringSubmatch(text); m != nil && m[2]+m[5] != "" {
			if _, err := parseClock(time.Unix(0, 0).UTC(), text, time.UTC); err == nil {
				return time.Time{}, fmt.Errorf("it is a time of day with no date: write %q, or put a date first", "today "+text)
			}
		}
	}
	switch {
	case err != nil:
		return time.Time{}, err
	case rest == "":
		return startOfDay(day, now.Location()), nil
	case isUTC(rest):
		return day, nil
	}
	return parseClock(day, rest, now.Location())
}

// parseDate returns midnight in UTC of the day that text starts with.
func parseDate(text string, now time.Time) (day time.Time, rest string, err error) {
	if m := namedDay.FindStringSubmatch(text); m != nil {
		shift := slices.Index([]string{"yesterday", "today", "tomorrow"}, m[1]) - 1
		return time.Date(now.Year(), now.Month(), now.Day()+shift, 0, 0, 0, 0, time.UTC), m[2], nil
	}
	if m := yearFirst.FindStringSubmatch(text); m != nil {
		day, err = date(m[1], number(m[2]), m[3])
		return day, m[4], err
	}
	if m := packedISO.FindStringSubmatch(text); m != nil {
		day, err = date(m[1], number(m[2]), m[3])
		return day, strings.TrimSuffix(m[4]+":"+m[5]+":"+m[6], ":") + m[7], err
	}
	if m := yearLast.FindStringSubmatch(text); m != nil {
		day, err = dayOrMonthFirst(m[1], m[2], m[3])
		return day, m[4], err
	}
	if m := dayFirst.FindStringSubmatch(text); m != nil {
		day, err = date(m[3], month(m[2]), m[1])
		return day, m[4], err
	}
	if m := monthFirst.FindStringSubmatch(text); m != nil {
		day, err = date(m[3], month(m[1]), m[2])
		return day, m[4], err
	}
	if m := unixDate.FindStringSubmatch(text); m != nil {
		day, err = date(m[4], month(m[1]), m[2])
		return day, m[3], err
	}
	return time.Time{}, "", errNotATime
}

// number reads a few digits that a pattern has matched. None are 0.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// month is 0 if name is not the start of a month's English name.
func month(name string) int {
	for m := time.January; m <= time.December; m++ {
		if strings.HasPrefix(strings.ToLower(m.String()), name) {
			return int(m)
		}
	}
	return 0
}

func date(year string, month int, day string) (time.Time, error) {
	t := time.Date(number(year), time.Month(month), number(day), 0, 0, 0, 0, time.UTC)
	if int(t.Month()) != month || t.Day() != number(day) {
		return time.Time{}, errors.New("there is no such date: write year-month-day, as in 2026-03-04")
	}
	return t, nil
}

// dayOrMonthFirst reads a date such as 25/12/2026 only if it can mean one day.
func dayOrMonthFirst(a, b, year string) (time.Time, error) {
	if len(year) < 4 {
		return time.Time{}, errors.New("it does not show which number is the year: write year-month-day, as in 2026-03-04")
	}
	american, americanErr := date(year, number(a), b)
	european, europeanErr := date(year, number(b), a)
	switch {
	case americanErr != nil:
		return european, europeanErr
	case europeanErr != nil || american.Equal(european):
		return american, nil
	}
	return time.Time{}, fmt.Errorf("it is ambiguous, as the day or the month may come first: write %s for %s, or %s for %s",
		american.Format(time.DateOnly), american.Format("2 January"), european.Format(time.DateOnly), european.Format("2 January"))
}

var errClock = errors.New("its time of day is not valid: write 14:00, 14:00:05.250 or 2pm, and then Z or +01:00 if need be")

// parseClock reads a time on the given day, with or without a zone.
func parseClock(day time.Time, text string, local *time.Location) (time.Time, error) {
	m := clock.FindStringSubmatch(text)
	if m == nil || m[2]+m[5] == "" {
		return time.Time{}, errClock
	}
	hour, minute, second, half, zone := number(m[1]), number(m[2]), number(m[3]), m[5], m[6]
	if hour > 23 || minute > 59 || second > 59 || half != "" && (hour < 1 || hour > 12) {
		return time.Time{}, errClock
	}
	if half != "" {
		hour %= 12
	}
	if half == "p" {
		hour += 12
	}
	wall := time.Date(day.Year(), day.Month(), day.Day(), hour, minute, second, number((m[4] + "000000000")[:9]), time.UTC)

	if isUTC(zone) {
		return wall, nil
	}
	if o := offset.FindStringSubmatch(zone); o != nil && number(o[2]) < 24 && number(o[3]) < 60 {
		east := number(o[2])*3600 + number(o[3])*60
		if o[1] == "-" {
			east = -east
		}
		return wall.Add(-time.Duration(east) * time.Second).In(time.FixedZone("", east)), nil
	}
	if zone != "" && !zoneName.MatchString(zone) {
		return time.Time{}, errClock
	}
	return localTime(wall, zone, local)
}

func isUTC(zone string) bool {
	return zone == "z" || zone == "utc" || zone == "gmt" || zone == "z[utc]"
}

// localTime finds the one moment at which local clocks show wall. A zone name
// counts only if it is the local one: names such as CST and IST are not unique.
func localTime(wall time.Time, zone string, local *time.Location) (time.Time, error) {
	const withOffset = "2006-01-02T15:04:05.999999999Z07:00"
	moments := momentsShowing(wall, local)
	if zone != "" {
		for _, t := range moments {
			if name, _ := t.Zone(); strings.EqualFold(name, zone) {
				return t, nil
			}
		}
		return time.Time{}, fmt.Errorf("zone name %q is not the local one, and such names are ambiguous: write Z, or an offset such as -05:00", zone)
	}
	switch len(moments) {
	case 0:
		return time.Time{}, fmt.Errorf("the clocks in zone %s skip that time: write a time after the change, or add an offset such as +01:00", local)
	case 1:
		return moments[0], nil
	}
	return time.Time{}, fmt.Errorf("it is ambiguous, as the clocks in zone %s show that time twice: write %s or %s",
		local, moments[0].Format(withOffset), moments[1].Format(withOffset))
}

// momentsShowing lists in order the moments at which local clocks show what UTC
// clocks show at wall. Around a clock change there are none or two.
func momentsShowing(wall time.Time, local *time.Location) []time.Time {
	var moments []time.Time
	for _, near := range []time.Duration{-24 * time.Hour, 0, 24 * time.Hour} {
		_, east := wall.Add(near).In(local).Zone()
		t := wall.Add(-time.Duration(east) * time.Second).In(local)
		if _, actual := t.Zone(); actual == east && !slices.ContainsFunc(moments, t.Equal) {
			moments = append(moments, t)
		}
	}
	return moments
}

// startOfDay is the first moment of a local day, which is not midnight where the
// clocks skip that.
func startOfDay(day time.Time, local *time.Location) time.Time {
	if moments := momentsShowing(day, local); len(moments) > 0 {
		return moments[0]
	}
	_, change := day.Add(-24 * time.Hour).In(local).ZoneBounds()
	return change
}
