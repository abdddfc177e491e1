package source

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/retry"
)

// The numbers and names are those of ServerError in PulsarApi.proto, and the texts those of Pulsar 4.2.4.
func TestEveryRefusalHasOneMeaningOnBothPaths(t *testing.T) {
	seen := map[Code]bool{}
	for _, c := range []struct {
		code          Code
		name, message string
		want          error
	}{
		{0, "UnknownError", "", nil},
		{1, "MetadataError", "KeeperErrorCode = ConnectionLoss", nil},
		{1, "MetadataError", "Namespace not found", ErrNotFound},
		{1, "MetadataError", "metadata has a max size of 1024 bytes", ErrRejected},
		{2, "PersistenceError", "Not enough non-faulty bookies available", nil},
		{3, "AuthenticationError", "Failed to authenticate", ErrCredentials},
		{4, "AuthorizationError", "Client is not authorized to subscribe", ErrDenied},
		{4, "AuthorizationError", "Exception occurred while trying to authorize lookup", ErrCredentials},
		{4, "AuthorizationError", "java.util.concurrent.TimeoutException", ErrCredentials},
		{4, "AuthorizationError", "PulsarServerException: The subscription name needs to be prefixed by the authentication role", ErrDenied},
		{5, "ConsumerBusy", "Exclusive consumer is already connected", nil},
		{5, "ConsumerBusy", "Topic reached max consumers limit", ErrLimit},
		{5, "ConsumerBusy", "Topic reached max same address consumers limit", ErrLimit},
		{5, "ConsumerBusy", "Subscription reached max consumers limit", ErrLimit},
		{6, "ServiceNotReady", "Topic persistent://a/b/TopicNotFound: is temporarily unavailable", nil},
		{6, "ServiceNotReady", "the broker do not have outside listener", ErrRejected},
		{7, "ProducerBlockedQuotaExceededError", "", nil},
		{8, "ProducerBlockedQuotaExceededException", "", nil},
		{9, "ChecksumError", "", nil},
		{10, "UnsupportedVersionError", "", ErrRejected},
		{11, "TopicNotFound", "Topic does not exist", ErrNotFound},
		{12, "SubscriptionNotFound", "Subscription does not exist", ErrRejected},
		{13, "ConsumerNotFound", "", nil},
		{14, "TooManyRequests", "Failed due to too many pending lookup requests", nil},
		{15, "TopicTerminatedError", "", nil},
		{16, "ProducerBusy", "Subscription with reserved subscription name attempted", ErrRejected},
		{17, "InvalidTopicName", "", ErrRejected},
		{18, "IncompatibleSchema", "", ErrRejected},
		{19, "ConsumerAssignError", "", nil},
		{20, "TransactionCoordinatorNotFound", "", nil},
		{21, "InvalidTxnStatus", "", nil},
		{22, "NotAllowedError", "Topic[{t}] doesn't support Exclusive sub type!", ErrRejected},
		{22, "NotAllowedError", "Subscribe limited by subscribe rate limit per consumer.", nil},
		{22, "NotAllowedError", "Exceed the maximum number of subscriptions of the topic: t", ErrLimit},
		{23, "TransactionConflict", "", nil},
		{24, "TransactionNotFound", "", nil},
		{25, "ProducerFenced", "", nil},
	} {
		seen[c.code] = true
		text := c.name // as the stock client reports a failed lookup
		if c.message != "" {
			text = "server error: " + c.name + ": " + c.message
		}
		for _, refusal := range []*Refusal{{c.code, c.message}, RefusalIn(text)} {
			require.NotNil(t, refusal, text)
			assert.Equal(t, c.code, refusal.Code, text)
			assert.Equal(t, c.want, errors.Unwrap(refusal), text)
			assert.Contains(t, refusal.Error(), c.name)
			assert.Equal(t, c.want != nil, retry.Permanent(refusal), "an Open gives up: %s", text)
			assert.Equal(t, c.want != nil && c.want != ErrCredentials && c.want != ErrLimit, Lasting(refusal), "an open reader gives up: %s", text) //nolint:errorlint // these very values
		}
	}
	assert.Len(t, seen, len(codes))
}

func TestACodeFromALaterBrokerIsWaitedOut(t *testing.T) {
	refusal := &Refusal{99, "new"}
	assert.False(t, retry.Permanent(refusal))
	assert.ErrorContains(t, refusal, "error 99")
	assert.Nil(t, RefusalIn("connection error"))
}
