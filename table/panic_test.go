package table_test

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/table"
)

// failures records Hooks.Failed.
type failures struct {
	mu    sync.Mutex
	heard []error
}

func (f *failures) hear(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.heard = append(f.heard, err)
}

func (f *failures) take() []error {
	f.mu.Lock()
	defer f.mu.Unlock()
	heard := f.heard
	f.heard = nil
	return heard
}

func TestAPanicInOnChangeCostsOnlyThatCallInEveryLoad(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Put(t, topic, "bad=1", "good=1")
		errBug := errors.New("a bug")
		var failed failures
		w := &watched{}
		w.Table = open(t, s, table.Options[string]{
			Topics: []string{topic},
			Hooks:  projection.Hooks{Failed: failed.hear},
			OnChange: func(key, value string, deleted bool) {
				if key == "bad" {
					panic(errBug)
				}
				w.hear(key, value, deleted)
			},
		})
		requireAt := func(value string) {
			t.Helper()
			require.NoError(t, w.WaitForHead(testbroker.Context(t)))
			require.Equal(t, map[string]string{"bad": value, "good": value}, maps.Collect(w.All()))
			viewtest.Await(t, "the table is ready", func() bool { return ready(w) })
			assert.ErrorIs(t, w.Status().Err, errBug)
			assert.Equal(t, []string{"good=" + value}, w.take())
			heard := failed.take()
			require.Len(t, heard, 1)
			assert.ErrorIs(t, heard[0], errBug)
			assert.ErrorContains(t, heard[0], "OnChange")
			assert.ErrorContains(t, heard[0], "panic_test.go")
		}
		requireAt("1")

		s.Put(t, topic, "bad=2", "good=2")
		requireAt("2")

		w.cutOff(t, s)
		ids := s.Put(t, topic, "bad=3", "good=3")
		s.Compact(t, topic)
		s.Trim(t, topic, ids[0])
		s.Proxy.Up()
		requireAt("3")
	})
}

func TestATableOutlivesAPanicInEachCallback(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Put(t, topic, "a=1", "b=one")
		var called sync.Map
		fail := func(name string) {
			called.Store(name, true)
			panic(fmt.Sprint("in ", name))
		}
		counts := open(t, s, table.Options[int]{
			Topics:   []string{topic},
			Decode:   func(m reader.Message) (int, error) { return strconv.Atoi(string(m.Payload())) },
			OnChange: func(string, int, bool) { fail("OnChange") },
			OnError:  func(*table.DecodeError) { fail("OnError") },
			Hooks: projection.Hooks{
				Handled: func(int) { fail("Handled") },
				Failed:  func(error) { fail("Failed") },
				Skipped: func(error) { fail("Skipped") },
				Saved:   func(error) { fail("Saved") },
			},
			Reader: reader.Options{
				OnGap: func(reader.Gap) { fail("OnGap") },
				Hooks: reader.Hooks{
					Delivered:    func(string, int) { fail("Delivered") },
					Reconnecting: func(string, error) { fail("Reconnecting") },
					Gap:          func(reader.Gap) { fail("Gap") },
				},
			},
		})
		assert.Equal(t, map[string]int{"a": 1}, maps.Collect(counts.All()))

		s.Proxy.Down()
		ids := s.Put(t, topic, "a=2", "b=2")
		s.Compact(t, topic)
		s.Trim(t, topic, ids[0])
		s.Proxy.Up()
		require.NoError(t, counts.WaitForHead(testbroker.Context(t)))
		assert.Equal(t, map[string]int{"a": 2, "b": 2}, maps.Collect(counts.All()))
		for _, name := range []string{"OnChange", "OnError", "Handled", "Failed", "Skipped", "Saved", "OnGap", "Delivered", "Reconnecting", "Gap"} {
			viewtest.Await(t, name+" is called", func() bool {
				_, was := called.Load(name)
				return was
			})
		}
	})
}
