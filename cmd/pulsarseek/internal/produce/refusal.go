package produce

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"

	"github.com/pulsarseek/pulsarseek/reader"
)

var (
	errTooLarge = errors.New("it is too large")
	errSchema   = errors.New("its schema does not fit the destination's")
	errQuota    = errors.New("the destination's backlog quota is full")
	errRefused  = errors.New("the destination does not allow it")
)

const (
	checkCredentials = "check the token or certificate, and that it has not expired"
	checkName        = "check the destination's name, or create it first"
)

// meanings are the broker's lasting answers to a producer. The first that fits counts. No code fits any.
var meanings = []struct {
	code, phrase string
	cause        error
	remedy       string
}{
	{"IncompatibleSchema", "", errSchema, "copy to another topic, or change this one's schema or its compatibility policy"},
	{"ProducerBlockedQuotaExceededError", "", errQuota, "let its subscriptions catch up, or raise the quota"},
	{"ProducerBlockedQuotaExceededException", "", errQuota, "let its subscriptions catch up, or raise the quota"},
	{"TopicTerminatedError", "", errors.New("the destination is terminated"), "it takes no more messages, so copy to another topic"},
	{"AuthorizationError", "", reader.ErrDenied, "grant the role the produce permission on the destination"},
	{"ProducerFenced", "", errors.New("the destination has an exclusive producer"), "stop that one first"},
	{"ProducerBusy", "exclusive", errors.New("the destination has an exclusive producer"), "stop that one first"},
	{"ProducerBusy", "reached max", errors.New("the destination has no room for another producer"), "raise its limit, or copy fewer partitions at a time with -p"},
	{"MetadataError", "encryption is required", errors.New("the destination takes only encrypted messages"), "copy cannot encrypt"},
	{"NotAllowedError", "", errRefused, "check its policies"},
	{"UnknownError", "invalid schema", errSchema, "copy to a cluster that can parse it"},
	{"AuthenticationError", "", reader.ErrDenied, checkCredentials},
	{"TopicNotFound", "", reader.ErrNotFound, checkName},
	{"InvalidTopicName", "", errRefused, checkName},
	{"UnsupportedVersionError", "", errRefused, "check its policies"},
	{"", "code: 401", reader.ErrDenied, checkCredentials}, // the answers to a lookup over HTTP
	{"", "code: 403", reader.ErrDenied, "grant the role the produce permission on the destination"},
	{"", "code: 404", reader.ErrNotFound, checkName},
	{"", "namespace not found", reader.ErrNotFound, checkName},
	{"", "namespace does not exist", reader.ErrNotFound, checkName},
	{"", "the broker do not have", errRefused, "give one of the broker's advertised listeners"},
	{"", "strconv.atoi", errRefused, `the Go client cannot write to a name that has "-partition-" and does not end in a number`},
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
	code, words := codeIn(err.Error())
	for _, m := range meanings {
		if (m.code == "" || m.code == code) && strings.Contains(text, m.phrase) {
			return final{fmt.Errorf("%w (the broker answered %.300q): %s", m.cause, javaNoise.ReplaceAllString(words, ""), m.remedy)}
		}
	}
	if code == "ProducerBusy" {
		return errors.New("another run of this copy is still connected")
	}
	// It is not wrapped: the client's own timeout would pass for the caller's.
	return errors.New("pulsar client: " + strings.ReplaceAll(err.Error(), "\n", ": "))
}

// serverError is how the client quotes a refusal: the broker's code, and then its words. A lookup's has only the code.
var serverError = regexp.MustCompile(`(?s)(?:^|: )([A-Z][a-z]+[A-Z][A-Za-z]+)(?:: (.*))?$`)

// codeIn gives no code, and all of text as the words, if text is no refusal.
func codeIn(text string) (code, words string) {
	found := serverError.FindStringSubmatch(text)
	if found == nil {
		return "", text
	}
	return found[1], cmp.Or(found[2], found[1])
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
