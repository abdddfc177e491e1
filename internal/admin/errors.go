package admin

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/rest"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/typed"
)

var (
	// ErrNoSubscription means that a partition has no durable subscription of the name.
	ErrNoSubscription = retry.NewPermanent("subscription not found")

	errRefused = retry.NewPermanent("the admin API refused the request")
	errPlus    = retry.NewPermanent(`the admin API reads a "+" in a topic's name as a space, and the stock admin client does not send it as %2B: ` +
		"make the admin client with subscription.NewAdmin")
)

// Silent is the error for an admin API that has not answered in time.
func Silent(patience time.Duration) error {
	return fmt.Errorf("admin API: no answer within %v; check Options.Admin", patience)
}

// A refusal is an answer with a status of failure. Its reason may be a whole page from some other server.
type refusal struct {
	status int
	reason string
}

func (r refusal) Error() string {
	return fmt.Sprintf("the admin API answered %d, %s", r.status, typed.Quote(r.reason))
}

// says reports whether the reason has any of these phrases.
func (r refusal) says(phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(r.reason, phrase) })
}

// refusalIn is false for an error of the client's that is no answer.
func refusalIn(err error) (refusal, bool) {
	var answer rest.Error
	answered := errors.As(err, &answer)
	return refusal{answer.Code, answer.Reason}, answered
}

// explain says what it means that a request about topic was refused.
func (a API) explain(topic layout.Name, refused refusal) error {
	switch refused.status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%w: %w: give Options.Admin credentials with the consume permission", source.ErrDenied, refused)
	case http.StatusNotFound:
		if err := a.CheckName(topic); err != nil {
			return err
		}
		if refused.says("Subscription ", "not yet created") {
			return ErrNoSubscription
		}
		return fmt.Errorf("%w: %w: check the name", source.ErrNotFound, refused)
	case http.StatusBadRequest, http.StatusMethodNotAllowed:
		return fmt.Errorf("%w: %w", errRefused, refused)
	}
	return refused
}
