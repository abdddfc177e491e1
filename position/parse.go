package position

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/typed"
)

// Parse reads a message ID as clients and tools print it:
//
//	12:34                        ledger:entry
//	12:34:2                      ledger:entry:partition, from Go and Java
//	12:34:2:5                    ledger:entry:partition:batch
//	(12,34,2,5)                  the same, from Python and C++
//	12:30:2;12:34:2              a chunked message, first;last
//	Batch Message ID: 12:34:5    ledger:entry:batch, from pulsar-admin
//	{"ledgerId":12,"entryId":34} from pulsar-admin and the REST API
//	CAwQIhgCIAU=                 a serialized ID in base64
//
// Spaces, quotes and a leading "id:" or "Message ID:" are ignored. Placeholders
// such as -1:-1 are errors: they name no message.
func Parse(text string) (Position, error) {
	id, err := parse(typed.Trim(text))
	if err != nil {
		return Position{}, fmt.Errorf("position %s: %w", typed.Quote(text), err)
	}
	return Position(id), nil
}

// UnmarshalText is Parse, except that empty text is the zero Position.
func (p *Position) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*p = Position{}
		return nil
	}
	parsed, err := Parse(string(text))
	if err == nil {
		*p = parsed
	}
	return err
}

const forms = "write ledger:entry, ledger:entry:partition:batch, (ledger,entry,partition,batch) or a serialized ID in base64"

var label = regexp.MustCompile(`(?i)^(batch[\s\pZ]*)?(?:message[\s\pZ]*)?id[\s\pZ]*[:=]`)

func parse(text string) (mark.ID, error) {
	var batchThird bool
	if m := label.FindStringSubmatch(text); m != nil {
		text, batchThird = typed.Trim(text[len(m[0]):]), m[1] != ""
	}
	var (
		last  fields
		first *fields
		err   error
	)
	switch {
	case text == "":
		err = errors.New("it is empty: " + forms)
	case text[0] == '{':
		last, first, err = parseAdminJSON(text)
	case strings.ContainsAny(text, ":,"):
		last, first, err = parseChunks(typed.Fold(text), batchThird)
	default:
		last, first, err = parseBase64(text)
	}
	if err == nil {
		err = last.check()
	}
	switch {
	case err != nil:
		return mark.ID{}, err
	case first == nil:
		return last.id(), nil
	case !first.begins(last):
		return mark.ID{}, errors.New("its first chunk does not come before its last: write first;last")
	case first.partition >= 0 && last.partition >= 0 && first.partition != last.partition:
		return mark.ID{}, errors.New("its chunks are in different partitions: give one message's ID")
	}
	return last.chunkedFrom(*first), nil
}

func (f fields) check() error {
	switch {
	case f.entry < -1 || f.ledger < -1 || f.partition < -1 || f.slot < -1:
		return errors.New("it has a number below -1, which no ID has")
	case f.placeholder():
		return errors.New("it is a placeholder and names no message: where a target is wanted, write earliest or latest")
	case f.slot == mark.LastSlot:
		return errors.New("its batch index is out of range")
	}
	return nil
}

func parseChunks(text string, batchThird bool) (last fields, first *fields, err error) {
	firstText, lastText, chunked := strings.Cut(text, ";")
	start, err := parseNumbers(firstText, batchThird)
	if err != nil || !chunked {
		return start, nil, err
	}
	last, err = parseNumbers(lastText, batchThird)
	return last, &start, err
}

func parseNumbers(text string, batchThird bool) (fields, error) {
	text = strings.TrimSpace(text)
	if inner, ok := typed.Between(text, "(", ")"); ok {
		text = inner
	} else if inner, ok := typed.Between(text, "[", "]"); ok {
		text = inner
	}
	// Mixed separators are more likely a list of IDs, or digit grouping, than one ID.
	separator := ":"
	if !strings.Contains(text, separator) {
		separator = ","
	}
	parts := strings.SplitN(text, separator, 5)
	if len(parts) < 2 || len(parts) > 4 {
		return fields{}, errors.New("an ID has two, three or four parts: " + forms)
	}
	names := [...]string{"ledger", "entry", "partition", "batch index"}
	numbers := [...]int64{0, 0, -1, -1}
	for i, part := range parts {
		if batchThird && len(parts) == 3 && i == 2 {
			i = 3
		}
		bits := 64
		if i >= 2 {
			bits = 32
		}
		part = strings.TrimSpace(part)
		n, err := strconv.ParseInt(part, 10, bits)
		if errors.Is(err, strconv.ErrRange) {
			return fields{}, fmt.Errorf("its %s is out of range", names[i])
		} else if err != nil {
			return fields{}, fmt.Errorf("its %s, %s, is not a whole number: %s", names[i], typed.Quote(part), forms)
		}
		numbers[i] = n
	}
	return fields{ledger: numbers[0], entry: numbers[1], partition: int32(numbers[2]), slot: int32(numbers[3])}, nil
}

// adminID is a message ID as the admin API writes it.
type adminID struct {
	Ledger     *int64 `json:"ledgerId"`
	Entry      *int64 `json:"entryId"`
	Partition  int32  `json:"partitionIndex"`
	BatchIndex int32  `json:"batchIndex"`
	BatchSize  int32  `json:"batchSize"`
}

func parseAdminJSON(text string) (fields, *fields, error) {
	id := adminID{Partition: -1, BatchIndex: -1}
	if err := json.Unmarshal([]byte(text), &id); err != nil {
		return fields{}, nil, fmt.Errorf("it is not an ID in JSON: %w", err)
	}
	if id.Ledger == nil || id.Entry == nil {
		return fields{}, nil, errors.New(`an ID in JSON needs "ledgerId" and "entryId"`)
	}
	return fields{*id.Ledger, *id.Entry, id.Partition, id.BatchIndex, id.BatchSize}, nil, nil
}

var urlAlphabet = strings.NewReplacer("-", "+", "_", "/")

func parseBase64(text string) (fields, *fields, error) {
	if inner, ok := typed.Between(text, "b'", "'"); ok { // as Python prints bytes
		text = inner
	}
	data, err := base64.RawStdEncoding.DecodeString(urlAlphabet.Replace(strings.TrimRight(text, "=")))
	if err == nil {
		if last, first, err := deserialize(data); err == nil {
			return last, first, nil
		}
	}
	return fields{}, nil, errors.New("it is not a message ID: " + forms + ", whose letter case matters")
}
