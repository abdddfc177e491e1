package seek_test

import (
	"encoding/json"
	"flag"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/seek"
)

// in gives 00:30 on 4 March 2026 in a zone. In Berlin, UTC is still on the 3rd.
func in(t testing.TB, zone string) time.Time {
	t.Helper()
	location, err := time.LoadLocation(zone)
	require.NoError(t, err)
	return time.Date(2026, 3, 4, 0, 30, 0, 0, location)
}

const aSet = `{"version":1,"partitions":[{"partition":"persistent://public/default/Orders","through":"1:2:0:3"}]}`

// spellings lists what may be typed in Berlin, by the target's own text.
var spellings = map[string][]string{
	"earliest":  {"earliest", " EARLIEST\r\n", `"Earliest"`, "\ufeffearliest\u00a0"},
	"latest":    {"latest", "Latest "},
	"last 10":   {"last 10", "LAST   10", "last:10", "last 10 messages"},
	"last 0":    {"last 0"},
	"last 1000": {"last 1,000"},

	"at 14:0:-1:-1":           {"id:14:00", "ID: 14:00", "14:0", "(14,0)", "at id:14:00", "Message ID: 14:00"},
	"at 25:0:-1:-1":           {"25:00"},
	"at 12:60:-1:-1":          {"12:60"},
	"at 12:345:-1:-1":         {"12:345", " 12 : 345 ", "AT 12:345", `{"ledgerId":12,"entryId":345}`},
	"at 12:34:-1:-1":          {"12:34:-1"},
	"at 12:34:0:-1":           {"12:34:0"},
	"at 12:34:10:11":          {"12:34:10:11"},
	"at 12:34:2:5":            {"12:34:2:5", "(12,34,2,5)", "CAwQIhgCIAU=", " at  CAwQIhgCIAU= "},
	"after 12:34:2:5":         {"after 12:34:2:5", "After  (12, 34, 2, 5)", "after(12,34,2,5)", "AFTER CAwQIhgCIAU=", "after:12:34:2:5"},
	"after 14:0:-1:-1":        {"after id:14:00"},
	"after 3:2:0:-1;3:5:0:-1": {"after 3:2:0;3:5:0"},

	"2026-03-04T13:00:00Z": {
		"2026-03-04T13:00:00Z", "2026-03-04t13:00:00z", "2026-03-04T14:00:00+01:00", "2026-03-04 08:00 -0500", "2026-03-04 18:30+05:30",
		"2026-03-04 13:00:00 UTC", "2026-03-04 13:00:00+00", "2026-03-04 15:00 GMT+2", "2026-03-04T14:00", " 2026-03-04   14:00:00 ",
		"2026/3/4 14:00", "2026.03.04 2pm", "2026-03-04 14:00 CET", "20260304T130000Z", "20260304T1400", "4 Mar 2026 14:00",
		"04-MAR-2026 14:00", "March 4th, 2026 at 2:00 P.M.", "Wed, 04 Mar 2026 13:00:00 GMT", "Wed Mar  4 14:00:00 CET 2026",
		"2026-03-04 14:00:00 +0100 CET m=+0.001", "2026-03-04T14:00+01:00[Europe/Berlin]",
		"today 14:00", "TODAY  14:00:00", "today at 2 pm", "today 13:00Z",
		"1772629200", "1772629200000", "1772629200000000", "1772629200000000000", "@1772629200", "@1772629200000ms",
	},
	"2026-03-04T13:00:00.25Z": {"2026-03-04T13:00:00.250Z", "2026-03-04 14:00:00,25", "1772629200.25", "1772629200250"},
	"2026-03-03T23:00:00Z":    {"2026-03-04", "today", "today 12am", "Mar 4 2026", "-30m", "yesterday 23:00 utc"},
	"2026-03-04T00:00:00Z":    {"2026-03-04 UTC", "+30m", "in 30 minutes", "now + 30min"},
	"2026-03-04T11:00:00Z":    {"today 12pm"},
	"2026-03-03T08:05:00Z":    {"yesterday 9:05"},
	"2026-03-04T23:00:00Z":    {"tomorrow"},
	"2026-12-24T23:00:00Z":    {"25/12/2026", "12/25/2026", "25.12.2026"},
	"2026-04-03T22:00:00Z":    {"04/04/2026"},
	"2026-10-25T00:30:00Z":    {"2026-10-25 02:30 CEST"},
	"2026-10-25T01:30:00Z":    {"2026-10-25 02:30 CET"},
	"2026-03-29T01:00:00Z":    {"2026-03-29 03:00"},
	"1970-01-01T00:00:00Z":    {"@0"},

	"2026-03-03T23:30:00Z": {"now", "-0s"},
	"2026-03-03T22:00:00Z": {
		"-90m", "-90M", "- 90 m", "−90m", "-1.5h", "-1h30m", "90m ago", "1 hour 30 minutes ago", "1 Hour and 30 Mins AGO", "now-90m", "-5400000ms",
	},
	"2026-03-01T23:30:00Z": {"2d ago", "2 days ago", "-48h"},
	"2026-02-24T23:30:00Z": {"1w ago"},

	"resume " + aSet: {"RESUME " + aSet, aSet},
	`each {"A":"last 5","b":"2026-03-03T22:00:00Z"} else latest`: {`Each { "b": "-90m", "A": "LAST 5" }  ELSE latest`},
}

func TestParseReadsWhatPeopleType(t *testing.T) {
	now := in(t, "Europe/Berlin")
	for want, texts := range spellings {
		for _, text := range append(texts, want) {
			target, err := seek.Parse(text, now)
			if assert.NoError(t, err) {
				assert.Equal(t, want, target.String(), "%q", text)
			}
		}
	}
}

var mistakes = map[string][]string{
	"":                                   {"empty", "earliest"},
	"earlist":                            {"not a time or a position", "earliest"},
	"14:00":                              {"both a time of day and a message ID", `"today 14:00"`, `"id:14:00"`},
	"9:30:15":                            {"both", `"today 9:30:15"`, `"id:9:30:15"`},
	"after 14:30":                        {"both", `"after id:14:30"`},
	"2pm":                                {"no date", `"today 2pm"`},
	"14:00Z":                             {"no date"},
	"03/04/2026":                         {"ambiguous", "2026-03-04", "2026-04-03"},
	"3.4.2026 14:00":                     {"ambiguous", "2026-03-04", "2026-04-03"},
	"03/04/26":                           {"which number is the year"},
	"2026-02-30":                         {"no such date"},
	"2026-13-01":                         {"no such date"},
	"31/31/2026":                         {"no such date"},
	"4 Marsh 2026":                       {"no such date"},
	"2026-03-04 25:00":                   {"time of day is not valid"},
	"2026-03-04 14:00+25:00":             {"time of day is not valid"},
	"today 14":                           {"time of day is not valid"},
	"today 14pm":                         {"time of day is not valid"},
	"2026-03-04 14:00 CST":               {"ambiguous", "offset"},
	"2026-07-04 14:00 CET":               {"ambiguous", "offset"},
	"2026-03-29 02:30":                   {"Europe/Berlin", "skip"},
	"2026-10-25 02:30":                   {"twice", "2026-10-25T02:30:00+02:00", "2026-10-25T02:30:00+01:00"},
	"2026":                               {"a date or an epoch time", "2026-01-01", "@2026"},
	"20260304":                           {"a date or an epoch time", "2026-03-04"},
	"2026030414":                         {"a date or an epoch time", "2026-03-04 14:00:00"},
	"202603041400":                       {"a date or an epoch time", "2026-03-04 14:00:00"},
	"42":                                 {"bare number", "@42", "last N"},
	"1,772,629,200":                      {"without commas"},
	"90m":                                {"before or after now", `"90m ago"`},
	"-2d ago":                            {"before or after now"},
	"-90":                                {"no unit"},
	"3 months ago":                       {"no fixed length"},
	"-999999999999d":                     {"too far off"},
	"-200000d200000d":                    {"too far off"},
	"@99999999999999999999":              {"too far off"},
	"9999-12-31T23:00:00-05:00":          {"too far off"},
	"last":                               {"number of messages"},
	"last -1":                            {"number of messages"},
	"last 2h":                            {"2h ago"},
	"last 99999999999999999999":          {"number of messages"},
	"after":                              {"empty"},
	"after 2026-03-04":                   {"write a time alone"},
	"cawqihgciau=":                       {"not a time or a position"},
	"123:x":                              {"entry", "not a whole number"},
	"(-1,-1,-1,-1)":                      {"placeholder", "earliest"},
	"resume":                             {"JSON"},
	"resume {}":                          {"damaged"},
	"each":                               {"JSON"},
	`each {"a":1}`:                       {"JSON"},
	`each {"a":"latest"`:                 {"JSON"},
	`each {} latest`:                     {"else"},
	`each {} else`:                       {"empty"},
	`each {"a":"soon"}`:                  {`for "a"`, "not a time or a position"},
	`each {"a":"latest","a":"earliest"}`: {"two targets"},
	strings.Repeat("each {} else ", 9) + "latest": {"nested"},
}

func TestParseNamesTheCauseAndWhatWorks(t *testing.T) {
	now := in(t, "Europe/Berlin")
	for text, wants := range mistakes {
		target, err := seek.Parse(text, now)
		assert.True(t, target.IsZero(), "%q", text)
		for _, want := range wants {
			assert.ErrorContains(t, err, want, "%q", text)
		}
	}
}

func TestADateIsItsFirstMomentWhereMidnightIsSkippedOrRepeated(t *testing.T) {
	for date, want := range map[string]string{"2026-03-08": "2026-03-08T05:00:00Z", "2026-11-01": "2026-11-01T04:00:00Z"} {
		target, err := seek.Parse(date, in(t, "America/Havana"))
		require.NoError(t, err)
		assert.Equal(t, want, target.String())
	}
}

func TestAnErrorStaysShort(t *testing.T) {
	for _, filler := range []string{"9", "1:", "x", "1h", "after "} {
		_, err := seek.Parse(strings.Repeat(filler, 10_000), time.Now())
		require.Error(t, err)
		assert.Less(t, len(err.Error()), 600)
	}
}

func TestEveryKindOfTargetSurvivesText(t *testing.T) {
	id := pulsar.NewMessageID(14, 30, -1, -1)
	set, err := position.SetOf("orders", id)
	require.NoError(t, err)
	each := map[string]seek.Target{}
	targets := []seek.Target{
		{}, seek.Earliest(), seek.Latest(), seek.At(position.Of(id)), seek.After(position.Of(id)), seek.Last(3),
		seek.Time(time.Date(2026, 3, 4, 14, 0, 0, 1, time.UTC)), seek.Time(time.Time{}), seek.Resume(set), seek.Resume(position.Set{}),
	}
	for i, target := range targets {
		each[`Odd "name"} else `+string(rune('a'+i))] = target
	}
	targets = append(targets, seek.PerPartition(each, seek.Target{}), seek.PerPartition(each, seek.Resume(set)), seek.PerPartition(nil, seek.Last(1)))

	data, err := json.Marshal(targets)
	require.NoError(t, err)
	var again []seek.Target
	require.NoError(t, json.Unmarshal(data, &again))
	assert.Equal(t, targets, again)
}

func TestATargetThatCannotBeReadBackIsNotWritten(t *testing.T) {
	for _, target := range []seek.Target{seek.At(position.Position{}), seek.Last(-1), seek.Time(time.Unix(1<<40, 0))} {
		_, err := target.MarshalText()
		assert.ErrorContains(t, err, "cannot write", "%v", target)
	}
}

func TestPerPartitionCopiesItsMap(t *testing.T) {
	targets := map[string]seek.Target{"a": seek.Latest()}
	target := seek.PerPartition(targets, seek.Target{})
	targets["a"] = seek.Earliest()
	assert.Equal(t, `each {"a":"latest"}`, target.String())
}

func TestATargetIsAFlag(t *testing.T) {
	var from seek.Target
	flags := flag.NewFlagSet("replay", flag.ContinueOnError)
	flags.TextVar(&from, "from", seek.Earliest(), "where to start")
	assert.Equal(t, seek.Earliest(), from)
	require.NoError(t, flags.Parse([]string{"-from", "last 3"}))
	assert.Equal(t, seek.Last(3), from)
}

func FuzzParse(f *testing.F) {
	for _, texts := range spellings {
		for _, text := range texts {
			f.Add(text)
		}
	}
	for text := range mistakes {
		f.Add(text)
	}
	now, elsewhere := in(f, "Europe/Berlin"), in(f, "America/Havana").AddDate(1, 0, 0)
	f.Fuzz(func(t *testing.T, text string) {
		target, err := seek.Parse(text, now)
		if err != nil {
			require.True(t, target.IsZero())
			require.NotContains(t, err.Error(), "\x1b")
			return
		}
		require.False(t, target.IsZero())
		again, err := seek.Parse(target.String(), elsewhere)
		require.NoError(t, err)
		require.Equal(t, target.String(), again.String())
	})
}
