package testbroker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

// rest stages Controls through a real broker's admin API. The admin client has no
// call for trimming, and none that terminates a partitioned topic.
type rest struct {
	url   func() string
	token string
}

// call sends body as JSON, and decodes the answer into result. Either may be nil.
func (r *rest) call(ctx context.Context, method, path string, body, result any) error {
	var content []byte
	if body != nil {
		var err error
		if content, err = json.Marshal(body); err != nil {
			return err
		}
	}
	if !strings.HasPrefix(path, "/") {
		path = "/admin/v2/" + path
	}
	url := strings.TrimSuffix(r.url(), "/") + strings.ReplaceAll(strings.Replace(path, "://", "/", 1), "+", "%2B")
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // a redirect may lead to a broker that is frozen
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(content))
	if err != nil {
		return err
	}
	req.Close = true // A kept connection would fail the first call after a restart.
	req.Header.Set("Content-Type", "application/json")
	if r.token != "" {
		req.Header.Set("Authorization", "Bearer "+r.token)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	switch {
	case err != nil:
		return err
	case resp.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s: %.500s", method, path, resp.Status, answer)
	case result == nil || len(answer) == 0:
		return nil
	}
	if text, ok := result.(*string); ok {
		*text = strings.Trim(string(answer), `"`) // the broker does not quote all its strings
		return nil
	}
	return json.Unmarshal(answer, result)
}

func (r *rest) ready(ctx context.Context) error {
	var namespaces []string
	if err := r.call(ctx, http.MethodGet, "namespaces/public", nil, &namespaces); err != nil {
		return err
	}
	if !slices.Contains(namespaces, "public/default") {
		return errors.New("public/default does not exist yet")
	}
	return nil
}

// partitions lists a topic's partitions. A plain topic is its own.
func (r *rest) partitions(ctx context.Context, topic string) ([]string, error) {
	if strings.Contains(topic, "-partition-") {
		return []string{topic}, nil
	}
	var metadata struct{ Partitions int }
	if err := r.call(ctx, http.MethodGet, topic+"/partitions", nil, &metadata); err != nil {
		return nil, err
	}
	if metadata.Partitions == 0 {
		return []string{topic}, nil
	}
	names := make([]string, metadata.Partitions)
	for i := range names {
		names[i] = Partition(topic, i)
	}
	return names, nil
}

func (r *rest) eachPartition(ctx context.Context, topic string, do func(partition string) error) error {
	names, err := r.partitions(ctx, topic)
	for _, name := range names {
		err = errors.Join(err, do(name))
	}
	return err
}

// Ledgers lists a partition's ledgers, the open one last. Asking loads the topic.
func (r *rest) Ledgers(ctx context.Context, partition string) ([]int64, error) {
	var stats struct{ Ledgers []struct{ LedgerID int64 } }
	err := poll(ctx, func() error { return r.call(ctx, http.MethodGet, partition+"/internalStats", nil, &stats) })
	var ids []int64
	for _, ledger := range stats.Ledgers {
		ids = append(ids, ledger.LedgerID)
	}
	return ids, err
}

func (r *rest) CreateTopic(ctx context.Context, topic string, partitions int) error {
	if partitions == 0 {
		return r.call(ctx, http.MethodPut, topic, nil, nil)
	}
	return r.call(ctx, http.MethodPut, topic+"/partitions", partitions, nil)
}

func (r *rest) GrowTopic(ctx context.Context, topic string, total int) error {
	return r.call(ctx, http.MethodPost, topic+"/partitions", total, nil)
}

func (r *rest) Unload(ctx context.Context, topic string) error {
	return r.call(ctx, http.MethodPut, topic+"/unload", nil, nil)
}

func (r *rest) RollLedger(ctx context.Context, topic string) error {
	if err := r.Unload(ctx, topic); err != nil {
		return err
	}
	return r.eachPartition(ctx, topic, func(partition string) error {
		_, err := r.Ledgers(ctx, partition)
		return err
	})
}

func (r *rest) Compact(ctx context.Context, topic string) error {
	return r.eachPartition(ctx, topic, func(partition string) (err error) {
		for range 3 { // the compactor's own seek can close its connection under it
			if err = r.compactOnce(ctx, partition); !errors.Is(err, errCompactor) {
				break
			}
		}
		return err
	})
}

var errCompactor = errors.New("the compactor failed")

func (r *rest) compactOnce(ctx context.Context, partition string) error {
	if err := r.call(ctx, http.MethodPut, partition+"/compaction", nil, nil); err != nil {
		return err
	}
	var state struct{ Status, LastError string }
	err := poll(ctx, func() error {
		err := r.call(ctx, http.MethodGet, partition+"/compaction", nil, &state)
		if err == nil && state.Status == "RUNNING" {
			return errors.New("still compacting")
		}
		return err
	})
	// The broker skips a run that has nothing to do, and forgets the last one at an unload.
	if err == nil && state.Status != "SUCCESS" && state.Status != "NOT_RUN" {
		return fmt.Errorf("%w on %s: %s %s", errCompactor, partition, state.Status, state.LastError)
	}
	return err
}

func (r *rest) subscriptions(ctx context.Context, partition string) (names []string, err error) {
	err = r.call(ctx, http.MethodGet, partition+"/subscriptions", nil, &names)
	return names, err
}

// eachSubscription passes over the failure of one that has ended meanwhile, as a reader's may.
func (r *rest) eachSubscription(ctx context.Context, partition string, do func(name string) error) error {
	names, err := r.subscriptions(ctx, partition)
	for _, name := range names {
		if failure := do(name); failure != nil {
			left, err := r.subscriptions(ctx, partition)
			if err != nil || slices.Contains(left, name) {
				return failure
			}
		}
	}
	return err
}

func (r *rest) ClearBacklog(ctx context.Context, topic string) error {
	return r.eachPartition(ctx, topic, func(partition string) error {
		return r.eachSubscription(ctx, partition, func(name string) error {
			return r.call(ctx, http.MethodPost, partition+"/subscription/"+name+"/skip_all", nil, nil)
		})
	})
}

func (r *rest) Terminate(ctx context.Context, topic string) error {
	return r.eachPartition(ctx, topic, func(partition string) error {
		return r.call(ctx, http.MethodPost, partition+"/terminate", nil, nil)
	})
}

func (r *rest) Delete(ctx context.Context, topic string) error {
	names, err := r.partitions(ctx, topic)
	if err != nil {
		return err
	}
	if names[0] != topic {
		topic += "/partitions"
	}
	return r.call(ctx, http.MethodDelete, topic+"?force=true", nil, nil)
}
