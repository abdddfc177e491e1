package link

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// A Refusal is an error that the broker sent. It wraps a source error if a
// retry cannot mend it.
type Refusal struct {
	Code    wire.ErrorCode
	Message string
}

func (r *Refusal) Error() string {
	remedy, kind := r.meaning()
	switch {
	case kind == nil:
		return fmt.Sprintf("the broker answered with error %d, %q", r.Code, r.Message)
	case r.Message == "":
		return fmt.Sprintf("%v: %s", kind, remedy)
	}
	return fmt.Sprintf("%v: the broker answered %q: %s", kind, r.Message, remedy)
}

func (r *Refusal) Unwrap() error {
	_, kind := r.meaning()
	return kind
}

func (r *Refusal) meaning() (remedy string, kind error) {
	switch r.Code {
	case wire.AuthenticationError:
		return "check the client's token or certificate, and that it has not expired", source.ErrCredentials
	case wire.AuthorizationError:
		return "check the name, and grant the client's role the consume permission", source.ErrDenied
	case wire.TopicNotFound:
		return "check the name, or create the topic first", source.ErrNotFound
	case wire.IncompatibleSchema:
		return "use a schema that is compatible with the topic's, or none", source.ErrRejected
	case wire.InvalidTopicName, wire.NotAllowed, wire.UnsupportedVersion:
		return "check the name and the namespace's policies", source.ErrRejected
	}
	// These have no code of their own.
	switch message := strings.ToLower(r.Message); {
	case strings.Contains(message, "namespace not found"), strings.Contains(message, "namespace does not exist"):
		return "check the tenant and the namespace", source.ErrNotFound
	case strings.Contains(message, "do not have") && strings.Contains(message, "listener"):
		return "set ListenerName to one of the broker's advertised listeners", source.ErrRejected
	}
	return "", nil
}

// refusal returns the error in a reply, if there is one.
func refusal(reply wire.Command) error {
	switch r := reply.(type) {
	case *wire.Error:
		return &Refusal{r.Code, r.Message}
	case *wire.LookupResponse:
		if r.Outcome == wire.LookupFailed {
			return &Refusal{r.Code.Value, r.Message}
		}
	case *wire.PartitionMetadataResponse:
		if r.Outcome == wire.MetadataFailed {
			return &Refusal{r.Code.Value, r.Message}
		}
	case *wire.GetSchemaResponse:
		if r.Code.Set {
			return &Refusal{r.Code.Value, r.Message}
		}
	}
	return nil
}

// explain adds the likely remedy to an error from dialling or from the handshake.
func explain(err error, secure bool) error {
	var (
		untrusted *tls.CertificateVerificationError
		notTLS    tls.RecordHeaderError
		op        *net.OpError
	)
	switch {
	case errors.As(err, &untrusted):
		return fmt.Errorf("%w: %w: set TLSTrustCertsFilePath to the broker's CA, and use a host name that its certificate lists",
			source.ErrCredentials, err)
	case errors.As(err, &op) && op.Op == "remote error" && !strings.Contains(op.Err.Error(), "internal error"):
		return fmt.Errorf("%w: %w: check the client's certificate and TLS versions", source.ErrCredentials, err)
	case errors.As(err, &op) && op.Op == "dial":
		return fmt.Errorf("%w: check the URL, and that the broker is running", err)
	case errors.As(err, &notTLS), errors.Is(err, wire.ErrTooLarge), errors.Is(err, wire.ErrMalformed):
		return fmt.Errorf("%w: that is not Pulsar's protocol: check the URL's scheme and port", err)
	// No error may wrap io.EOF, which to the reader is the end of a topic.
	case errors.Is(err, io.EOF) && secure:
		return errors.New("the peer hung up: check that this is its TLS port, and whether it needs a client certificate")
	case errors.Is(err, io.EOF):
		return errors.New("the peer hung up: if this is its TLS port, use pulsar+ssl://")
	}
	return err
}
