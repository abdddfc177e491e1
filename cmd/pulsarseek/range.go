package main

import (
	"time"

	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/seek"
)

func (a *app) readRange(f *scanFlags, now time.Time) (from, until seek.Target, err error) {
	// One 14:00 could be an ID, but nobody gives two IDs that both look like times.
	today := clockTime.MatchString(f.from) && clockTime.MatchString(f.until)
	if today {
		f.from, f.until = "today "+f.from, "today "+f.until
	}
	switch {
	case f.given("from") && (f.given("after") || f.given("last")) || f.given("after") && f.given("last"):
		err = usagef("give only one of --from, --after and --last")
	case f.given("from"):
		from, err = parseTarget("--from", f.from, now)
	case f.given("last"):
		from, err = parseLast(f.last, now)
	case f.given("after"):
		var id position.Position
		id, err = parseID("--after", f.after, `for a time, use --from, as in --from "today 14:00"`)
		from = seek.After(id)
	}
	switch {
	case err != nil:
	case f.given("until"):
		until, err = parseTarget("--until", f.until, now)
	case !f.follow:
		until = seek.Latest()
	}
	start, startsAtTime := from.Time()
	end, endsAtTime := until.Time()
	const layout = "2006-01-02 15:04:05 MST"
	switch {
	case err != nil:
	case startsAtTime && endsAtTime && end.Before(start):
		const exact = "2006-01-02 15:04:05.999 MST"
		err = usagef("--until, %s, is before --from, %s", end.Local().Format(exact), start.Local().Format(exact))
	case today:
		a.console.notef("reading from %s until %s", start.Local().Format(layout), end.Local().Format(layout))
	}
	startsLater, endsLater := startsAtTime && start.After(now), endsAtTime && end.After(now)
	switch {
	case err != nil:
	case startsLater && f.follow:
		a.console.notef("--from, %s, is in the future, so its messages are yet to come", start.Local().Format(layout))
	case startsLater:
		a.console.notef("--from, %s, is in the future, so its messages are yet to come: "+
			`add --follow to wait for them, or give a past time such as -10m or "yesterday 14:00"`, start.Local().Format(layout))
	case endsLater && !f.follow:
		a.console.notef("--until is in the future, so this read ends at the head; add --follow to wait for it")
	}
	if startsAtTime && start.Equal(now) {
		// By the time that reading begins, now would be a past time, whose messages could have been trimmed.
		from = seek.Latest()
	}
	return from, until, err
}
