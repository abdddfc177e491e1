// Package idlist reads a list of message IDs, and says which of a partition's messages it wants.
package idlist

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/position"
)

const forms = "a list has one ID on each line, or the lines of read --format json, " +
	"or is CSV with commas whose first row has a column headed id; save it as UTF-8"

// An Item is one ID of a list.
type Item struct {
	ID position.Position
	// Topic is zero unless the list says.
	Topic layout.Name
	Line  int
	// Found is set once a Search has met it.
	Found bool
}

// Parse reads UTF-8, or UTF-16 with a byte order mark. A line has an ID in any form that position.Parse
// reads, or the JSON of a message. If the first line heads a column of IDs, the list is CSV.
func Parse(r io.Reader) ([]Item, error) {
	text := bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	first, err := text.ReadString('\n')
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	whole := bufio.NewReader(io.MultiReader(strings.NewReader(first), text))
	if hasLoneReturn(first) {
		return nil, errLoneReturn
	}
	if column := idColumn(first); column >= 0 {
		return parseTable(whole, column)
	}
	return parseLines(whole)
}

var errLoneReturn = errors.New("its lines end in a carriage return alone: save it with the line ends of Unix or Windows")

func hasLoneReturn(line string) bool { return strings.Contains(strings.TrimSpace(line), "\r") }

var (
	messageIDHeading = regexp.MustCompile(`(?i)^\s*(message|msg)[ _-]?ids?\s*$`)
	idHeading        = regexp.MustCompile(`(?i)^\s*ids?\s*$`)
)

// idColumn is the index of the column of IDs, or -1 if line is no heading. "Message ID" beats "ID".
func idColumn(line string) int {
	names, _ := csv.NewReader(strings.NewReader(line)).Read() // what is not CSV is no heading
	if column := slices.IndexFunc(names, messageIDHeading.MatchString); column >= 0 {
		return column
	}
	return slices.IndexFunc(names, idHeading.MatchString)
}

func parseTable(r io.Reader, column int) ([]Item, error) {
	table := csv.NewReader(r)
	table.FieldsPerRecord = -1
	table.TrimLeadingSpace = true
	heading, err := table.Read()
	if err != nil {
		return nil, err
	}
	var items []Item
	for {
		row, err := table.Read()
		if errors.Is(err, io.EOF) {
			return items, nil
		}
		if err != nil {
			return nil, err // it names the line
		}
		if isBlank(row) {
			continue
		}
		line, _ := table.FieldPos(0)
		if len(row) > len(heading) && !isBlank(row[len(heading):]) {
			return nil, fmt.Errorf("line %d: it has more cells than the heading: give each ID a row, and put a cell that has a comma in quotes", line)
		}
		if column >= len(row) || row[column] == "" {
			return nil, fmt.Errorf("line %d: it has nothing in the column of IDs: fill that in, or remove the row", line)
		}
		id, err := position.Parse(row[column])
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		items = append(items, Item{ID: id, Line: line})
	}
}

func isBlank(cells []string) bool { return strings.TrimSpace(strings.Join(cells, "")) == "" }

func parseLines(r *bufio.Reader) ([]Item, error) {
	var items []Item
	for line, last := 1, false; !last; line++ {
		text, err := r.ReadString('\n')
		if strings.TrimSpace(text) == "{" && err == nil {
			var rest string
			rest, err = restOfObject(r)
			text += rest
		}
		last = errors.Is(err, io.EOF)
		if err != nil && !last {
			return nil, err
		}
		item, err := parseLine(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		if !item.ID.IsZero() {
			item.Line = line
			items = append(items, item)
		}
		line += strings.Count(strings.TrimSuffix(text, "\n"), "\n")
	}
	return items, nil
}

// restOfObject reads on through the closing brace of JSON that pulsar-admin or jq has indented.
func restOfObject(r *bufio.Reader) (string, error) {
	var rest strings.Builder
	for {
		line, err := r.ReadString('\n')
		rest.WriteString(line)
		if err != nil || strings.HasPrefix(line, "}") {
			return rest.String(), err
		}
	}
}

// parseLine gives the zero Item for a line that is blank, or only a comment.
func parseLine(text string) (Item, error) {
	if strings.HasPrefix(text, "{") {
		return parseJSON(text)
	}
	if hasLoneReturn(text) { // a comment would hide the IDs after it
		return Item{}, errLoneReturn
	}
	text, _, _ = strings.Cut(text, "#")
	if text == "" {
		return Item{}, nil
	}
	id, err := position.Parse(text)
	if err != nil {
		return Item{}, fmt.Errorf("%w; %s", err, forms)
	}
	return Item{ID: id}, nil
}

func parseJSON(text string) (Item, error) {
	var message struct {
		ID, Topic string
		LedgerID  *int64
	}
	err := json.Unmarshal([]byte(text), &message)
	switch {
	case err != nil:
		return Item{}, fmt.Errorf("it is not the JSON of a message or an ID: %w; if it was cut short, remove it", err)
	case message.LedgerID != nil: // as the admin API writes it
		message.ID = text
	case message.ID == "":
		return Item{}, errors.New(`it has no "id": use the output of read --format json`)
	}
	id, err := position.Parse(message.ID)
	if err != nil || message.Topic == "" {
		return Item{ID: id}, err
	}
	name, err := layout.Accept(message.Topic)
	return Item{ID: id, Topic: name.Topic()}, err
}
