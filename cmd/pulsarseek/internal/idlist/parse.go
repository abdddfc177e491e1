// Package idlist reads a list of message IDs as people save it, and says which of a
// partition's messages it wants.
package idlist

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/typed"
	"github.com/pulsarseek/pulsarseek/position"
)

// maxLine has room for the JSON of the largest message that can be read.
const maxLine = 1 << 30

// An Item is one ID of a list.
type Item struct {
	ID mark.ID
	// Topic is its topic's full name, if the list says.
	Topic string
	Line  int
	// Found is set once a Search has met it.
	Found bool
}

var (
	clock   = regexp.MustCompile(`^[012]?\d:[0-5]\d:[0-5]\d$`)
	comment = regexp.MustCompile("(^|\\s)(#|// |```).*|^sep=.$")
)

// Parse reads UTF-8, or UTF-16 with a byte order mark. A line has an ID in any form that
// position.Parse reads, or several, or the JSON of a message, or a JSON array of those.
// Under a heading that names a column of IDs, it is a row of CSV.
func Parse(r io.Reader) (items []Item, err error) {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	lines.Buffer(nil, maxLine)
	lines.Split(scanLines)
	var ids *column
	for number := 1; lines.Scan(); number++ {
		first, whole := number, []string{lines.Text()}
		// JSON as jq and pulsar-admin print it goes on over several lines, as may a quoted cell.
		closing := map[string]string{"{": "}", "[": "]"}[strings.TrimSpace(whole[0])]
		for (ids.isOpen(whole) || !strings.HasPrefix(whole[len(whole)-1], closing)) && lines.Scan() {
			whole, number = append(whole, lines.Text()), number+1
		}
		text := strings.Join(whole, " ")
		var found []Item
		if ids.isOpen(whole) {
			err = errors.New("it opens a quote that is never closed")
		} else if ids != nil {
			text, err = ids.cell(text)
		} else if len(items) == 0 && !strings.ContainsAny(text, "{[") {
			if ids = findColumn(text); ids != nil {
				continue
			}
		}
		if err == nil {
			found, err = parseLine(text)
		}
		if err != nil && strings.ContainsAny(text, "\x00\ufffd") && !strings.HasPrefix(text, `{"`) {
			err = errors.New("it is neither UTF-8 nor UTF-16 with a byte order mark: save it as UTF-8")
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", first, err)
		}
		for _, item := range found {
			item.Line = first
			items = append(items, item)
		}
	}
	return items, lines.Err()
}

// scanLines is bufio.ScanLines for a lone carriage return too.
func scanLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if at := bytes.IndexAny(data, "\r\n"); at >= 0 && at+1 < len(data) && data[at] == '\r' && data[at+1] != '\n' {
		return at + 1, data[:at], nil
	}
	return bufio.ScanLines(data, atEOF)
}

func parseLine(text string) ([]Item, error) {
	if text := tidy(text); strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") && strings.ContainsAny(text, `"{`) || text == "[]" {
		return parseJSON([]byte(text))
	}
	text = comment.ReplaceAllString(text, "")
	if tidy(text) == "" || heading.MatchString(tidy(text)) {
		return nil, nil
	}
	id, err := position.Parse(tidy(text))
	if err == nil {
		return []Item{{ID: mark.ID(id)}}, nil
	}
	var items []Item
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t,[]", r) }) {
		id, wordErr := position.Parse(tidy(word))
		if wordErr != nil || strings.Count(word, ":") < 2 || clock.MatchString(tidy(word)) { // it may be another column
			return nil, fmt.Errorf("%w; a line holds nothing but IDs, or the output of read --format json; a table needs a column headed id", err)
		}
		items = append(items, Item{ID: mark.ID(id)})
	}
	return items, nil
}

// tidy also removes what a spreadsheet's empty columns leave.
func tidy(text string) string { return typed.Trim(strings.Trim(typed.Trim(text), ",; \t")) }

func parseJSON(data []byte) (items []Item, err error) {
	var message struct {
		ID, Topic string
		LedgerID  *int64
	}
	switch data[0] {
	case '[':
		var list []json.RawMessage
		err = json.Unmarshal(data, &list)
		for i := 0; i < len(list) && err == nil; i++ {
			found, err := parseJSON(list[i])
			if err != nil {
				return nil, err
			}
			items = append(items, found...)
		}
	case '{':
		err = json.Unmarshal(data, &message)
	default:
		err = json.Unmarshal(data, &message.ID)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("it is not the JSON of a message or an ID: %w; if it was cut short, remove it", err)
	case data[0] == '[':
		return items, nil
	case message.LedgerID != nil: // as the admin API writes it
		message.ID = string(data)
	case message.ID == "":
		return nil, errors.New(`it has no "id": use the output of read --format json`)
	}
	id, err := position.Parse(message.ID)
	var name layout.Name
	if err == nil && message.Topic != "" {
		name, err = layout.Parse(message.Topic)
	}
	return []Item{{ID: mark.ID(id), Topic: name.Topic().String()}}, err
}
