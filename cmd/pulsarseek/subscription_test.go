//go:build unix

package main

import (
	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/testing/subtest"
)

func init() {
	// consume TOPIC NAME COUNT [OPEN...] receives so many numbers, and acknowledges all but the open ones. With STAY set it stays connected.
	stageCommands["consume"] = func(s stage, args []string) {
		var open []int
		for _, n := range args[3:] {
			open = append(open, s.number(n))
		}
		consumer := subtest.Consume(s.t, &s.broker.Broker, pulsar.ConsumerOptions{Topic: args[0], SubscriptionName: args[1], AckWithResponse: true})
		if subtest.AckAllBut(s.t, consumer, s.number(args[2]), open...); s.Getenv("STAY") == "" {
			consumer.Close()
		}
	}
}
