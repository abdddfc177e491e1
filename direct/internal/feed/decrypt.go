package feed

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/crypto"
	"github.com/apache/pulsar-client-go/pulsar/log"

	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// tagSize is what AES-GCM adds to a body, and so the size of an empty one.
const tagSize = 16

var (
	errEncrypted      = errors.New("it is encrypted, and the reader has no Decryption option")
	errStillEncrypted = errors.New("the message could not be decrypted: check that Decryption has its key")
	errCompactedBlind = errors.New("the compacted copy has an encrypted batch with several keys, and the original log is gone; " +
		"the broker compacts such a batch by its first key, so other keys may be lost: " +
		"write the topic's keys again to a new topic, unbatched or with key-based batching")
)

// A decrypter applies one reader's Decryption option. It is safe for concurrent use.
type decrypter struct {
	info pulsar.MessageDecryptionInfo // with a MessageCrypto
	// turn is held during a call of the MessageCrypto, as the client's own is not safe for concurrent use.
	turn chan struct{}
	// logged is under turn.
	logged firstError
}

// newDecrypter returns nil for nil.
func newDecrypter(info *pulsar.MessageDecryptionInfo) (*decrypter, error) {
	if info == nil {
		return nil, nil
	}
	switch info.ConsumerCryptoFailureAction {
	case crypto.ConsumerCryptoFailureActionFail, crypto.ConsumerCryptoFailureActionDiscard, crypto.ConsumerCryptoFailureActionConsume:
	default:
		return nil, fmt.Errorf("the Decryption option has the unknown ConsumerCryptoFailureAction %d: use one of package crypto's",
			info.ConsumerCryptoFailureAction)
	}
	d := &decrypter{info: *info, turn: make(chan struct{}, 1), logged: firstError{Logger: log.DefaultNopLogger()}}
	if d.info.MessageCrypto != nil {
		return d, nil
	}
	var err error
	d.info.MessageCrypto, err = crypto.NewDefaultMessageCrypto("decrypt", false, &d.logged)
	return d, err
}

// open decrypts the body of e in place, if it is encrypted. Each chunk is encrypted by itself.
// If that fails, the failure action gives e an error, marks it sealed, or discards it.
// The only error that open returns is that of ctx. d may be nil.
func (d *decrypter) open(ctx context.Context, e *entry) (discarded bool, err error) {
	if e.err != nil || !e.Encrypted() {
		return false, nil
	}
	if d == nil {
		e.err = errEncrypted
		return false, nil
	}
	body, failure := d.decryptInTurn(ctx, e.Encryption, e.Body)
	switch {
	case ctx.Err() != nil:
		return false, context.Cause(ctx)
	case failure == nil:
		e.Body = body
	case d.info.ConsumerCryptoFailureAction == crypto.ConsumerCryptoFailureActionDiscard:
		return true, nil
	case d.info.ConsumerCryptoFailureAction == crypto.ConsumerCryptoFailureActionConsume:
		e.sealed = true
	default:
		// The cause is not wrapped: a KeyReader may give io.EOF, which to the reader is the end of a topic.
		e.err = fmt.Errorf("it is encrypted with the key %q, and Decryption cannot open it: %v", e.Encryption.Keys[0].Name, failure)
	}
	return false, nil
}

// decryptInTurn calls decrypt on a goroutine of its own, because a KeyReader takes no context.
func (d *decrypter) decryptInTurn(ctx context.Context, how *wire.Encryption, sealed []byte) ([]byte, error) {
	select {
	case d.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	var body []byte
	done := make(chan error, 1)
	go func() {
		defer func() { <-d.turn }()
		var err error
		body, err = d.decrypt(how, sealed)
		done <- err
	}()
	select {
	case err := <-done:
		return body, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (d *decrypter) decrypt(how *wire.Encryption, sealed []byte) (body []byte, err error) {
	if d.info.KeyReader == nil {
		return nil, errors.New("it has no KeyReader")
	}
	defer func() {
		// The client's MessageCrypto panics on a nonce of the wrong size, which any producer can store.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	d.logged.err = nil
	body, err = d.info.MessageCrypto.Decrypt(cryptoMetadata{how}, sealed, d.info.KeyReader)
	switch {
	case err != nil:
		return nil, cmp.Or(d.logged.err, err)
	case body == nil && len(sealed) > tagSize:
		// The client's MessageCrypto returns neither a body nor an error then, as it does for an empty body.
		return nil, errors.New("the body does not match its key, so it has been changed or damaged")
	case body == nil:
		return []byte{}, nil
	}
	return body, nil
}

// feedsViewFromCopy reports whether what the stream delivers is taken for the newest value of every key.
func (s *stream) feedsViewFromCopy() bool {
	return s.compacted && s.config.SnapshotOnly && !s.tail.IsProbe()
}

func mixesKeys(batch []pulsar.Message) bool {
	batch = slices.DeleteFunc(slices.Clone(batch), func(m pulsar.Message) bool { return m == nil })
	return slices.ContainsFunc(batch, func(m pulsar.Message) bool { return m.Key() != batch[0].Key() })
}

// firstError keeps the cause of a failure, which the client's MessageCrypto tells only its logger.
type firstError struct {
	log.Logger
	err error
}

func (f *firstError) Error(args ...any) {
	if f.err == nil {
		f.err = errors.New(fmt.Sprint(args...))
	}
}

// cryptoMetadata is a crypto.MessageMetadataSupplier for reading.
type cryptoMetadata struct{ *wire.Encryption }

func (m cryptoMetadata) EncryptionKeys() []crypto.EncryptionKeyInfo {
	keys := make([]crypto.EncryptionKeyInfo, len(m.Keys))
	for i, key := range m.Keys {
		keys[i] = *crypto.NewEncryptionKeyInfo(string(key.Name), key.Value, wire.PropertyMap(key.Metadata))
	}
	return keys
}

func (m cryptoMetadata) EncryptionParam() []byte { return m.Param }

// These two are for a producer.

func (cryptoMetadata) UpsertEncryptionKey(crypto.EncryptionKeyInfo) {}
func (cryptoMetadata) SetEncryptionParam([]byte)                    {}

// GetEncryptionContext is nil unless the message was left encrypted.
func (m *message) GetEncryptionContext() *pulsar.EncryptionContext {
	e := m.entry
	if !e.sealed {
		return nil
	}
	keys := make(map[string]pulsar.EncryptionKey, len(e.Encryption.Keys))
	for _, key := range e.Encryption.Keys {
		keys[string(key.Name)] = pulsar.EncryptionKey{KeyValue: bytes.Clone(key.Value), Metadata: wire.PropertyMap(key.Metadata)}
	}
	return &pulsar.EncryptionContext{
		Keys:             keys,
		Param:            bytes.Clone(e.Encryption.Param),
		Algorithm:        string(e.Encryption.Algorithm),
		CompressionType:  pulsar.CompressionType(e.Compression),
		UncompressedSize: int(e.UncompressedSize),
		BatchSize:        int(e.slots), // an entry that states no size has one message
	}
}
