package meter

import (
	"context"
	"time"

	"github.com/pulsarseek/pulsarseek/subscription"
)

// statusPatience is half of the time for which Prometheus waits for a scrape by default.
const statusPatience = 5 * time.Second

var (
	backlogMessages = &Metric{"subscription.backlog.messages", "", false, []string{"partition", "precision"},
		"Messages not yet acknowledged: exact, at least or at most. Absent when unknown."}
	backlogEntries = &Metric{"subscription.backlog.entries", "", false, byPartition, "Entries not yet acknowledged. Absent when unknown."}
	backlogAge     = &Metric{"subscription.backlog.age", "s", false, byPartition, "Age of the oldest message not yet acknowledged, or 0. Absent when unknown."}
	consumers      = &Metric{"subscription.consumers", "", false, byPartition, "Consumers connected. Absent when unknown."}
	statusKnown    = &Metric{"subscription.up", "", false, nil, "1 if the broker answered for every partition in time, else 0."}
)

// AskSubscription asks the broker about the subscription, if there is one, and emits what it learns.
// It leaves half of the time to ctx's deadline for the export.
func (m *Meter) AskSubscription(ctx context.Context, emit Emit) {
	s := m.Subscription.Load()
	if s == nil {
		return
	}
	patience := statusPatience
	deadline, bounded := ctx.Deadline()
	if bounded {
		patience = min(patience, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	status, err := s.Status(ctx)
	collectSubscription(status, err, emit)
}

func collectSubscription(status subscription.Status, err error, emit Emit) {
	if err == nil {
		emit(statusKnown, 1)
	} else {
		emit(statusKnown, 0)
	}
	for _, p := range status.Partitions {
		if p.Backlog.Precision != subscription.Unknown {
			emit(backlogMessages, float64(p.Backlog.Messages), p.Partition, p.Backlog.Precision.String())
			emit(backlogEntries, float64(p.Backlog.Entries), p.Partition)
		}
		if p.Consumers >= 0 {
			emit(consumers, float64(p.Consumers), p.Partition)
		}
		if p.Oldest != nil {
			age, known := p.Oldest.Age()
			if known {
				emit(backlogAge, age.Seconds(), p.Partition)
			}
		} else if p.Backlog.Messages == 0 && p.Backlog.Precision == subscription.Exact {
			emit(backlogAge, 0, p.Partition)
		}
	}
}
