package reader

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestBadOptionsNameTheirRemedy(t *testing.T) {
	orders := []string{"orders"}
	for want, opts := range map[string]Options{
		"set Topics or Pattern":    {},
		"the topic name is empty":  {Topics: []string{""}},
		"is not a topic name":      {Topics: []string{"public/orders"}},
		"stray spaces":             {Topics: []string{"orders "}},
		"use a persistent topic":   {Topics: []string{"non-persistent://public/default/orders"}},
		"PrefetchBytes is -1":      {Topics: orders, PrefetchBytes: -1},
		"ClockSkew is -1s":         {Topics: orders, ClockSkew: -time.Second},
		"PollInterval is -1s":      {Topics: orders, PollInterval: -time.Second},
		"a regular expression":     {Pattern: "*orders"},
		"one persistent namespace": {Pattern: "persistent://shop/.*/orders"},
	} {
		_, err := newSettings(opts)
		assert.ErrorContains(t, err, want)
	}
}
