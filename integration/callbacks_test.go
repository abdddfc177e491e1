package integration

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestTheLoggerAndTheHooksMayCallTheReader(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.PartitionedTopic(t, 1)
		var opened atomic.Pointer[replay]
		reenter := scenario.Reentry(t, func() {
			if r := opened.Load(); r != nil {
				r.Status()
				r.Position()
				r.Watermark()
			}
		})
		var returned sync.Map
		call := func(caller string) {
			reenter(caller)
			returned.Store(caller, true)
		}
		await := func(caller string) {
			t.Helper()
			viewtest.Await(t, caller+" has returned", func() bool { _, ok := returned.Load(caller); return ok })
		}
		r := openReplay(t, s, topic, reader.Options{
			PollInterval: 100 * time.Millisecond,
			Logger:       scenario.Logger(func(record slog.Record) { call("the log of " + record.Message) }),
			Hooks: reader.Hooks{
				Delivered:       func(string, int) { call("Delivered") },
				Reconnecting:    func(string, error) { call("Reconnecting") },
				Seeked:          func(error) { call("Seeked") },
				Gap:             func(reader.Gap) { call("Gap") },
				DiscoveryFailed: func(error) { call("DiscoveryFailed") },
			},
		})
		opened.Store(r)

		s.Proxy.Drop()
		await("Reconnecting")
		await("the log of reconnected")
		s.GrowTopic(t, topic, 2)
		await("the log of found a new partition")
		s.Send(t, topic, testbroker.Messages{Count: 2})
		assert.ElementsMatch(t, []int{0, 1}, r.take(2))
		await("Delivered")
		r.seek(seek.Time(time.Now().Add(-time.Hour))) // nothing shows what there was then
		await("Gap")
		await("Seeked")
		s.Proxy.Refuse(testbroker.MetadataError, isCommand(testbroker.CommandPartitions))
		await("DiscoveryFailed")
		s.Proxy.Filter(nil)
		assert.ElementsMatch(t, []int{0, 1}, r.drain())
	})
}

func TestALoggerOrHookThatBlocksDoesNotHoldUpMessagesInHand(t *testing.T) {
	t.Parallel()
	drop := func(_ *testing.T, s *scenario.Stage, _ string) { s.Proxy.Drop() }
	grow := func(t *testing.T, s *scenario.Stage, topic string) { s.GrowTopic(t, topic, 2) }
	for blocked, cause := range map[string]func(*testing.T, *scenario.Stage, string){
		"the log of reconnecting": drop, "the log of reconnected": drop, "the log of found a new partition": grow, "Reconnecting": drop,
	} {
		t.Run(blocked, func(t *testing.T) {
			scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
				topic := s.PartitionedTopic(t, 1)
				ids := s.Send(t, topic, testbroker.Messages{Count: 3})
				var stuck atomic.Bool
				blocking, release := context.WithCancel(t.Context())
				defer release()
				call := func(caller string) {
					if caller == blocked {
						stuck.Store(true)
						<-blocking.Done()
					}
				}
				r := s.Open(t, reader.Options{
					Topics: []string{topic}, PollInterval: 100 * time.Millisecond,
					Logger: scenario.Logger(func(record slog.Record) { call("the log of " + record.Message) }),
					Hooks:  reader.Hooks{Reconnecting: func(string, error) { call("Reconnecting") }},
				})
				viewtest.Await(t, "all is in hand", func() bool {
					inHand, _ := r.Status().Partitions[0].Lag.Messages()
					return inHand == 3
				})
				cause(t, s, topic)
				viewtest.Await(t, "the call is blocked", stuck.Load)

				var delivered position.Set
				require.NoError(t, awaitResult(t, inBackground(func() error {
					r.Status()
					for range ids {
						if _, err := r.Next(t.Context()); err != nil {
							return err
						}
					}
					delivered = r.Position()
					return nil
				})))
				requireSameSet(t, setThrough(t, topic, ids...), delivered)

				release()
				s.Send(t, topic, testbroker.Messages{First: 3, Count: 1})
				assert.Equal(t, []int{3}, scenario.Drain(t, r))
			})
		})
	}
}
