package checkpoint

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"time"
	"unicode/utf8"

	"github.com/pulsarseek/pulsarseek/position"
)

// format is the version of the stored form, which docs/formats.md describes.
const format = 1

// A Record is all that a store keeps for one view.
type Record struct {
	View
	// Set is the checkpoint. A partition that it lacks stands at its earliest.
	Set position.Set `json:"set"`
	// Tokens are the tokens in force. Save only with those that Claim gave you.
	Tokens Tokens `json:"tokens,omitempty"`
	// Library, Writer and Time tell of the last change: this module's version, the
	// host and process that made it, and that host's clock.
	Library string    `json:"library"`
	Writer  string    `json:"writer"`
	Time    time.Time `json:"time"`
}

type envelope struct {
	Format     int             `json:"format"`
	Checksum   string          `json:"checksum"`
	Checkpoint json.RawMessage `json:"checkpoint"`
}

// Encode returns the stored form of r: indented JSON, with a format version and
// a checksum.
func (r Record) Encode() ([]byte, error) {
	body, err := json.Marshal(r)
	if err != nil {
		return nil, fmt.Errorf("encoding checkpoint %q: %w", r.Name, err)
	}
	data, err := json.MarshalIndent(envelope{format, checksum(body), body}, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("encoding checkpoint %q: %w", r.Name, err)
	}
	return append(data, '\n'), nil
}

// Decode reads what [Record.Encode] wrote. Its errors match ErrDamaged or ErrNewerFormat.
// Changes to white space or the order of keys do no harm, nor does a byte order mark.
func Decode(data []byte) (Record, error) {
	outer, err := decodeEnvelope(data)
	if err != nil {
		return Record{}, err
	}
	var r Record
	err = json.Unmarshal(outer.Checkpoint, &r)
	isAsWritten := outer.sums(outer.Checkpoint)
	if isAsWritten && err != nil { // its writer meant this, as with a later version of the Set
		return Record{}, fmt.Errorf("%w: %w", ErrNewerFormat, err)
	}
	isIntact := isAsWritten || err == nil && outer.sumsEncoded(r)
	if !isIntact {
		return Record{}, damaged("its checksum does not match, so it was edited or corrupted")
	}
	if _, err := r.canonical(); err != nil {
		return Record{}, damaged(err.Error())
	}
	return r, nil
}

func decodeEnvelope(data []byte) (envelope, error) {
	var outer envelope
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &outer)
	switch {
	case outer.Format > format: // even if the other fields have changed their types
		return outer, fmt.Errorf("%w: it has format %d and this version reads %d: upgrade pulsarseek", ErrNewerFormat, outer.Format, format)
	case len(data) == 0:
		return outer, damaged("it is empty")
	case err != nil && !utf8.Valid(data):
		return outer, fmt.Errorf("%w: it is not UTF-8 text: if an editor or a shell has saved it, convert it back; "+
			"otherwise restore it from a backup", ErrDamaged)
	case err != nil:
		return outer, damaged("it is not the JSON of a checkpoint (" + err.Error() + ")")
	case outer.Format != format || outer.Checkpoint == nil:
		return outer, damaged(`it lacks "format" or "checkpoint"`)
	}
	return outer, nil
}

func (e envelope) sums(body []byte) bool {
	var compact bytes.Buffer
	return json.Compact(&compact, body) == nil && checksum(compact.Bytes()) == e.Checksum
}

// sumsEncoded checks the values and not their text, in which jq or a JSON column may have reordered keys or changed escapes.
func (e envelope) sumsEncoded(r Record) bool {
	body, err := json.Marshal(r)
	return err == nil && e.sums(body)
}

func checksum(compact []byte) string {
	return fmt.Sprintf("crc32:%08x", crc32.ChecksumIEEE(compact))
}

func damaged(why string) error {
	return fmt.Errorf("%w: %s: restore it from a backup, or delete it and rebuild the view", ErrDamaged, why)
}
