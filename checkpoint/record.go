package checkpoint

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"time"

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

// Decode reads what [Record.Encode] wrote. Its errors match ErrDamaged or
// ErrNewerFormat. Changes to white space or the order of keys do no harm.
func Decode(data []byte) (Record, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if len(bytes.TrimSpace(data)) == 0 {
		return Record{}, damaged("it is empty")
	}
	var outer envelope
	err := json.Unmarshal(data, &outer)
	switch {
	case outer.Format > format: // even if the other fields have changed their types
		return Record{}, fmt.Errorf("%w: it has format %d and this version reads %d: upgrade pulsarseek", ErrNewerFormat, outer.Format, format)
	case err != nil:
		return Record{}, damaged("it is not the JSON of a checkpoint (" + err.Error() + ")")
	case outer.Format != format || outer.Checkpoint == nil:
		return Record{}, damaged(`it lacks "format" or "checkpoint"`)
	}
	var r Record
	err = json.Unmarshal(outer.Checkpoint, &r)
	switch intact := outer.sums(outer.Checkpoint); {
	case intact && err != nil: // its writer meant this, as with a later version of the Set
		return Record{}, fmt.Errorf("%w: %w", ErrNewerFormat, err)
	case !intact && (err != nil || !outer.sumsRewritten(r)):
		return Record{}, damaged("its checksum does not match, so it was edited or corrupted")
	}
	if _, err := r.canonical(); err != nil {
		return Record{}, damaged(err.Error())
	}
	return r, nil
}

func (e envelope) sums(body []byte) bool {
	var compact bytes.Buffer
	return json.Compact(&compact, body) == nil && checksum(compact.Bytes()) == e.Checksum
}

// sumsRewritten recognises a record that a tool or a JSON column has only reformatted.
func (e envelope) sumsRewritten(r Record) bool {
	body, err := json.Marshal(r)
	return err == nil && e.sums(body)
}

func checksum(compact []byte) string {
	return fmt.Sprintf("crc32:%08x", crc32.ChecksumIEEE(compact))
}

func damaged(why string) error {
	return fmt.Errorf("%w: %s: restore it from a backup, or delete it and rebuild the view", ErrDamaged, why)
}
