package produce

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"

	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/stock"
)

var (
	errTooLarge = errors.New("it is too large")
	errSchema   = errors.New("its schema does not fit the destination's")
	errQuota    = errors.New("the destination's backlog quota is full")
)

// meanings are the broker's lasting answers to a producer. The first that fits counts.
var meanings = []struct {
	code, phrase string
	cause        error
	remedy       string
}{
	{"IncompatibleSchema", "", errSchema, "copy to another topic, or change this one's schema or its compatibility policy"},
	{"ProducerBlockedQuotaExceededError", "", errQuota, "let its subscriptions catch up, or raise the quota"},
	{"ProducerBlockedQuotaExceededException", "", errQuota, "let its subscriptions catch up, or raise the quota"},
	{"TopicTerminatedError", "", errors.New("the destination is terminated"), "it takes no more messages, so copy to another topic"},
	{"AuthorizationError", "", source.ErrDenied, "grant the role the produce permission on the destination"},
	{"ProducerFenced", "", errors.New("the destination has an exclusive producer"), "stop that one first"},
	{"ProducerBusy", "exclusive", errors.New("the destination has an exclusive producer"), "stop that one first"},
	{"ProducerBusy", "reached max", errors.New("the destination has no room for another producer"), "raise its limit, or copy fewer partitions at a time with -p"},
	{"MetadataError", "encryption is required", errors.New("the destination takes only encrypted messages"), "copy cannot encrypt"},
	{"NotAllowedError", "", errors.New("the destination does not allow it"), "check its policies"},
	{"UnknownError", "invalid schema", errSchema, "copy to a cluster that can parse it"},
}

// javaNoise is the names of exceptions, and the cause that repeats the message.
var javaNoise = regexp.MustCompile(`(?s)(\w+\.){2,}[\w$]+: | caused by .*`)

// explain takes an error of the client's.
func explain(err error) error {
	if err == nil || isFinal(err) {
		return err
	}
	text := strings.ToLower(err.Error())
	if errors.Is(err, errTooLarge) || errors.Is(err, pulsar.ErrMessageTooLarge) || errors.Is(err, pulsar.ErrMetaTooLarge) ||
		strings.Contains(text, "exceeds maxmessagesize") || strings.Contains(text, "exceed maximum message size") {
		return errTooLarge
	}
	if errors.Is(err, pulsar.ErrSchema) {
		return err // it has no code, so the next producer asks again
	}
	refusal := source.RefusalIn(err.Error())
	for _, m := range meanings {
		if refusal != nil && refusal.Code.String() == m.code && strings.Contains(text, m.phrase) {
			_, words, _ := strings.Cut(err.Error(), m.code+": ")
			return final{fmt.Errorf("%w (the broker answered %.300q): %s", m.cause, javaNoise.ReplaceAllString(words, ""), m.remedy)}
		}
	}
	if refusal != nil && refusal.Code.String() == "ProducerBusy" {
		return errors.New("another run of this copy is still connected")
	}
	return stock.Classify(err)
}

// Refusals is the client's Logger. When the broker refuses a message for good, the client
// only logs it, without the producer's name, and waits for the receipt for ever.
type Refusals struct {
	log.Logger
	latest atomic.Pointer[refusal]
}

type refusal struct {
	at  time.Time
	err error
}

func NewRefusals() *Refusals { return &Refusals{Logger: log.DefaultNopLogger()} }

func (r *Refusals) SubLogger(log.Fields) log.Logger { return r }

func (r *Refusals) Warnf(format string, args ...any) {
	if format != "server error: %s: %s" {
		return
	}
	err := explain(fmt.Errorf(format, args...))
	if text := fmt.Sprint(args...); strings.HasPrefix(text, "TopicTerminatedError") {
		err = errDisconnected // the next producer learns whether it is this topic
	}
	r.latest.Store(&refusal{time.Now(), err})
}

func (r *Refusals) since(t time.Time) error {
	if latest := r.latest.Load(); latest != nil && !latest.at.Before(t) {
		return latest.err
	}
	return nil
}
