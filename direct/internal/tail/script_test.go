package tail

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/source"
)

// TestScripts plays testdata/*.txt. A scenario begins with "== name". Each line after that is
//
//	command arguments -> state results
//
// The commands are the cases of player.play, and are named for the methods of Tail. Arguments
// such as permits=0, queue=1:3..1:5 and unloaded give the subscription's Status for that line.
func TestScripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	played := map[[2]State]bool{}
	leftOut := 0 // by the flag -run
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, scenario := range strings.Split("\n"+string(text), "\n== ")[1:] {
			name, lines, _ := strings.Cut(scenario, "\n")
			leftOut++
			t.Run(name, func(t *testing.T) {
				leftOut--
				p := player{t: t, played: played, now: time.Unix(1000, 0)}
				for line := range strings.Lines(lines) {
					p.check(line)
				}
			})
		}
	}
	if leftOut > 0 || t.Failed() {
		return
	}
	for from, row := range transitions {
		for _, to := range row {
			assert.True(t, to == 0 || played[[2]State{State(from), to}], "no script goes from %v to %v", State(from), to)
		}
	}
}

type player struct {
	t      *testing.T
	tail   Tail
	now    time.Time
	args   map[string]string
	played map[[2]State]bool
}

func (p *player) check(line string) {
	line, _, _ = strings.Cut(line, "#")
	call, want, _ := strings.Cut(line, "->")
	words := strings.Fields(call)
	if len(words) == 0 {
		return
	}
	p.args = map[string]string{}
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		p.args[key] = value
	}
	results := p.run(words[0])
	got := strings.Fields(p.tail.State().String() + " " + results + " " + describeError(p.tail.Err()))
	require.Equal(p.t, strings.Fields(want), got, line)
}

// run plays a command, or the several that one stands for.
func (p *player) run(command string) (results string) {
	steps, isShorthand := map[string][]string{
		"open":  {"new", "subscribed"},
		"quiet": {"drained", "granted", "plan", "silent"},
	}[command]
	if !isShorthand {
		steps = []string{command}
	}
	for _, step := range steps {
		from := p.tail.State()
		results = p.play(step)
		if step != "new" {
			p.played[[2]State{from, p.tail.State()}] = true
		}
	}
	return results
}

func (p *player) play(command string) string {
	t, sub := &p.tail, p.status()
	switch command {
	case "new":
		config := Config{Probe: p.has("probe"), Compacted: p.has("compacted"), OneEach: p.has("oneEach"), QueueSize: p.number("queueSize", 0)}
		if p.has("repeats") {
			from := p.place("from")
			config.Repeat = &from
		}
		*t = New(config, p.place("from"), int(p.number("ahead", 0)))
		require.Equal(p.t, config.Probe, t.IsProbe())
	case "firstPermits":
		return fmt.Sprint(t.FirstPermits())
	case "subscribed":
		t.Subscribed()
	case "unsubscribed":
		t.Unsubscribed(p.place("received"))
	case "notMade":
		t.NotMade(errors.New("unwritten"))
	case "replace":
		t.Replace()
	case "failed":
		t.Failed(errors.New("failure"), sub)
	case "interrupted":
		return flag(t.Interrupted(), "yes")
	case "take":
		return p.take(sub)
	case "drained":
		report := t.Drained(sub, p.place("awaited"), p.has("joining"))
		return flag(report.Passed, "passed") + flag(report.Missed, "missed")
	case "demand":
		return fmt.Sprint(t.Demand(sub, p.number("consumed", 0), p.duration("roundTrip")))
	case "topUp":
		return describe(t.TopUp(sub, p.room()))
	case "granted":
		return describe(t.Granted(sub, p.room()))
	case "entryWeight":
		return fmt.Sprint(t.EntryWeight())
	case "gotRoom":
		return describe(t.GotRoom(sub))
	case "plan":
		wait := t.PlanWait(sub)
		return flag(wait.Timed, "timed") + flag(wait.Restart > 0, wait.Restart.String()) + flag(wait.KeepRoom, "keepRoom")
	case "woken":
		t.Woken()
	case "silent":
		p.now = p.now.Add(p.duration("after"))
		return describe(t.Silent(sub, p.now))
	case "answered":
		return describe(t.Answered(p.answer(), sub))
	case "hole":
		from, through := t.Hole()
		return format(from) + ".." + format(through)
	case "looked":
		t.Looked(p.place("next"), p.answer(), sub)
	case "unsent":
		from, through := t.Unsent()
		return format(from) + ".." + format(through)
	case "peeked":
		t.Peeked(p.has("found"), sub)
	case "foundLogEnd":
		t.FoundLogEnd(p.place("last"))
	case "last":
		return format(t.Last())
	default:
		p.t.Fatalf("unknown command %q", command)
	}
	return ""
}

// take takes the front of the queue, if it may.
func (p *player) take(sub Status) string {
	if !p.tail.MayTake(sub, p.now) {
		return ""
	}
	if p.tail.IsRepeat(sub.Front) {
		return "repeat"
	}
	taken := p.tail.Take(Entry{At: sub.Front, Weight: p.number("weight", 1000), Slots: 1, Sparse: p.has("marker")})
	return flag(taken.Sparse, "sparse") + flag(taken.Missed, "missed") + flag(!taken.HoleChecked, "unchecked")
}

// status is that of a healthy subscription with many permits out, but for what the line says.
func (p *player) status() Status {
	if p.has("none") {
		return Status{}
	}
	sub := Status{
		Attached:   true,
		Permits:    p.number("permits", 1000),
		Miscounted: p.has("miscounted"),
		GaveWay:    p.has("gaveWay"),
		Terminated: p.has("terminated"),
		Unloaded:   p.has("unloaded"),
	}
	if p.has("queue") {
		front, back, isRange := strings.Cut(p.args["queue"], "..")
		if !isRange {
			back = front
		}
		sub.Front, sub.Back = p.parse(front), p.parse(back)
		sub.Queued = p.number("queued", 1)
	}
	if p.has("refused") {
		sub.Refused, sub.RefusedAt = p.number("weight", 1000), p.place("refused")
	}
	if sub.Unloaded || p.has("lost") {
		sub.Err = errors.New("dropped")
	}
	sub.Closed = sub.GaveWay || sub.Refused > 0
	sub.Over = sub.Closed || sub.Err != nil
	return sub
}

func (p *player) room() Room {
	held := p.number("held", 0)
	return Room{Held: held, Empty: held == 0, Share: p.number("share", 1<<30)}
}

func (p *player) answer() Answer { return Answer{Last: p.place("last"), Passed: p.place("passed")} }

func (p *player) has(key string) bool {
	_, found := p.args[key]
	return found
}

func (p *player) number(key string, otherwise int64) int64 {
	if !p.has(key) {
		return otherwise
	}
	n, err := strconv.ParseInt(p.args[key], 10, 64)
	require.NoError(p.t, err)
	return n
}

func (p *player) duration(key string) time.Duration {
	if !p.has(key) {
		return 0
	}
	d, err := time.ParseDuration(p.args[key])
	require.NoError(p.t, err)
	return d
}

func (p *player) place(key string) Place {
	if !p.has(key) {
		return Start
	}
	return p.parse(p.args[key])
}

func (p *player) parse(text string) (at Place) {
	_, err := fmt.Sscanf(text, "%d:%d", &at.Ledger, &at.Entry)
	require.NoError(p.t, err)
	return at
}

func format(at Place) string { return fmt.Sprintf("%d:%d", at.Ledger, at.Entry) }

func flag(set bool, word string) string {
	if !set {
		return ""
	}
	return word + " "
}

func describe(orders Orders) string {
	return flag(orders.Ack, "ack="+format(orders.Through)) +
		flag(orders.Permits > 0, fmt.Sprint("grant=", orders.Permits)) +
		flag(orders.DropDemand, "dropDemand")
}

func describeError(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, source.ErrUnloaded):
		return "ErrUnloaded"
	case strings.Contains(err.Error(), "has a bug"):
		return "bug"
	}
	return err.Error()
}
