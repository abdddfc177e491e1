package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestATopicWithAnOddNameIsReadAndItsNameIsAcceptedBack(t *testing.T) {
	t.Parallel()
	for name, odd := range map[string]string{"an escape": "a\x1b[31mb", "a tab": "a\tb", "a newline": "a\nb", "a last space": "ab "} {
		t.Run(name, func(t *testing.T) {
			scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
				prefix := testbroker.TopicName()
				plain, topic := prefix+"plain", prefix+odd
				topicWith(t, s, plain, 0)
				s.Send(t, topic, testbroker.Messages{First: 10, Count: 2}) // which creates it, as the admin client cannot
				opts := reader.Options{Pattern: prefix + ".*"}
				r := openReplay(t, s, "", opts)
				require.ElementsMatch(t, []int{0, 1, 2, 3, 10, 11}, r.drain())
				head := r.head()
				requireSameSet(t, head, throughJSON(t, head))
				_, has := head.Get(topic)
				assert.True(t, has)

				opts.From = r.checkpoint()
				s.Send(t, topic, testbroker.Messages{First: 12, Count: 1})
				assert.Equal(t, []int{12}, openReplay(t, s, "", opts).drain())

				byName := openReplay(t, s, topic, reader.Options{From: seek.PerPartition(map[string]seek.Target{topic: seek.Last(2)}, seek.Target{})})
				assert.Equal(t, []int{11, 12}, byName.drain())
			})
		})
	}
}
