package testbroker

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
)

// Trim turns retention off for a moment, while a subscription holds what must stay.
func (r *rest) Trim(ctx context.Context, partition string, ledger int64) error {
	firstKept, err := r.closeLedger(ctx, partition, ledger)
	if err != nil {
		return err
	}
	// Retention is set for a whole topic, so its other partitions are held too.
	topic, _, _ := strings.Cut(partition, "-partition-")
	hold := "/subscription/" + uniqueName()
	err = r.eachPartition(ctx, topic, func(name string) error {
		from := map[string]int64{"ledgerId": -1, "entryId": -1}
		if name == partition {
			from = map[string]int64{"ledgerId": firstKept, "entryId": 0}
		}
		return r.call(ctx, http.MethodPut, name+hold, from, nil)
	})
	if err != nil {
		return err
	}
	if err := r.retain(ctx, topic, 0); err != nil {
		return err
	}
	if err := r.sweepThrough(ctx, partition, ledger); err != nil {
		return err
	}
	if err := r.retain(ctx, topic, -1); err != nil {
		return err
	}
	// Deleting a subscription sets off a trim, by whatever retention the partition has at that moment.
	if err := r.awaitPolicies(ctx, topic); err != nil {
		return err
	}
	return r.call(ctx, http.MethodDelete, topic+hold, nil, nil)
}

// closeLedger closes a ledger if it is still open, and returns the one after it.
func (r *rest) closeLedger(ctx context.Context, partition string, ledger int64) (next int64, err error) {
	ledgers, err := r.Ledgers(ctx, partition)
	if err != nil {
		return 0, err
	}
	if slices.Max(ledgers) == ledger {
		if err := r.Unload(ctx, partition); err != nil {
			return 0, err
		}
		ledgers, err = r.Ledgers(ctx, partition)
		if err != nil {
			return 0, err
		}
	}
	i := slices.Index(ledgers[:len(ledgers)-1], ledger)
	if i < 0 {
		return 0, fmt.Errorf("%s has no closed ledger %d, only %v", partition, ledger, ledgers)
	}
	return ledgers[i+1], nil
}

// sweepThrough has the broker check retention until a ledger has gone.
func (r *rest) sweepThrough(ctx context.Context, partition string, ledger int64) error {
	return poll(ctx, func() error {
		if err := r.call(ctx, http.MethodPost, partition+"/trim", nil, nil); err != nil {
			return err
		}
		ledgers, err := r.Ledgers(ctx, partition)
		if err == nil && ledgers[0] <= ledger {
			names, _ := r.subscriptions(ctx, partition)
			return fmt.Errorf("%s still has ledger %d; does one of the subscriptions %v hold it?", partition, ledgers[0], names)
		}
		return err
	})
}

// retain sets a topic's retention, in minutes and megabytes alike.
func (r *rest) retain(ctx context.Context, topic string, limit int) error {
	type policy struct {
		Minutes   int `json:"retentionTimeInMinutes"`
		Megabytes int `json:"retentionSizeInMB"`
	}
	want := policy{limit, limit}
	if err := r.call(ctx, http.MethodPost, topic+"/retention", want, nil); err != nil {
		return err
	}
	return poll(ctx, func() error {
		var got *policy
		err := r.call(ctx, http.MethodGet, topic+"/retention", nil, &got)
		if err == nil && (got == nil || *got != want) {
			return fmt.Errorf("the retention of %s is still %v", topic, got)
		}
		return err
	})
}

// awaitPolicies returns when every partition has been given the policies that its topic has now.
//
// The admin API shows a policy as soon as the broker has stored it. The partitions get it later,
// from a queue, and no request shows which retention they have. But their stats do show their backlog
// quota. So this sends a quota through the same queue, waits to see it, and takes it back in the same way.
func (r *rest) awaitPolicies(ctx context.Context, topic string) error {
	type quota struct {
		Seconds int64  `json:"limitTime"`
		Policy  string `json:"policy"`
	}
	var before map[string]quota
	if err := r.call(ctx, http.MethodGet, topic+"/backlogQuotaMap", nil, &before); err != nil {
		return err
	}
	path := topic + "/backlogQuota?backlogQuotaType=message_age"
	if err := r.call(ctx, http.MethodPost, path, quota{markerSeconds, "producer_request_hold"}, nil); err != nil {
		return err
	}
	if err := r.awaitMarker(ctx, topic, true); err != nil {
		return err
	}
	var err error
	own, had := before["message_age"]
	if had {
		err = r.call(ctx, http.MethodPost, path, own, nil)
	} else {
		err = r.call(ctx, http.MethodDelete, path, nil, nil)
	}
	if err != nil {
		return err
	}
	return r.awaitMarker(ctx, topic, false)
}

// markerSeconds is a quota on a backlog's age that no test sets or reaches.
const markerSeconds = math.MaxInt32

// awaitMarker returns when every partition has the quota of markerSeconds, or when none has.
func (r *rest) awaitMarker(ctx context.Context, topic string, wanted bool) error {
	return r.eachPartition(ctx, topic, func(partition string) error {
		return poll(ctx, func() error {
			var stats struct{ BacklogQuotaLimitTime int64 }
			if err := r.call(ctx, http.MethodGet, partition+"/stats", nil, &stats); err != nil {
				return err
			}
			marked := stats.BacklogQuotaLimitTime == markerSeconds
			if marked != wanted {
				return fmt.Errorf("%s has yet to be given its topic's policies", partition)
			}
			return nil
		})
	})
}
