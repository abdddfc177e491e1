package produce

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/reader"
)

func TestALastingRefusalEndsTheCopy(t *testing.T) {
	for text, cause := range map[string]error{
		"server error: IncompatibleSchema: org.apache.Broken: no": errSchema,
		"server error: AuthorizationError: not allowed":           reader.ErrDenied,
		"connection error\nserver error: AuthenticationError: no": reader.ErrDenied,
		"TopicNotFound": reader.ErrNotFound,
		"server error: MetadataError: Namespace does not exist": reader.ErrNotFound,
		"Code: 403": reader.ErrDenied,
	} {
		err := explain(errors.New(text))
		assert.ErrorIs(t, err, cause, text)
		assert.True(t, isFinal(err), text)
	}
}

func TestAnyOtherFailureIsTriedAgainAndIsNotTheCallersTimeout(t *testing.T) {
	for _, failure := range []error{
		errors.New("server error: ServiceNotReady: persistent://t/n/TopicNotFound: unloading"),
		errors.New("server error: ProducerBusy: already connected"),
		fmt.Errorf("request: %w", context.DeadlineExceeded),
	} {
		err := explain(failure)
		assert.False(t, isFinal(err), failure)
		assert.NotErrorIs(t, err, context.DeadlineExceeded)
	}
}
