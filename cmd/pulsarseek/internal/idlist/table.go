package idlist

import (
	"encoding/csv"
	"errors"
	"regexp"
	"strings"

	"github.com/pulsarseek/pulsarseek/internal/typed"
)

var heading = regexp.MustCompile(`(?i)^(message|msg)?[ _-]?ids?:?$`)

// A column is where the rows of a spreadsheet's export have their ID.
type column struct {
	separator rune
	index     int
}

// findColumn returns nil unless line is a heading with an ID among its names. "Message ID" beats "ID".
func findColumn(line string) (found *column) {
	for _, separator := range "\t;," {
		cells, _ := split(line, separator)
		for i, cell := range cells {
			if m := heading.FindStringSubmatch(typed.Trim(cell)); m != nil && len(cells) > 1 && (found == nil || m[1] != "") {
				found = &column{separator, i}
			}
		}
	}
	return found
}

// isOpen reports whether a row ends inside a quoted cell. A quote in the middle of a cell opens none. c may be nil.
func (c *column) isOpen(lines []string) bool {
	if c == nil {
		return false
	}
	row := strings.Join(lines, " ")
	cells, _ := split(row+"\n", c.separator)
	return len(cells) > 0 && strings.HasSuffix(cells[len(cells)-1], "\n")
}

// cell is empty only for an empty row.
func (c *column) cell(row string) (string, error) {
	if tidy(row) == "" {
		return "", nil
	}
	cells, err := split(row, c.separator)
	if err != nil || c.index >= len(cells) || typed.Trim(cells[c.index]) == "" {
		return "", errors.New("it has nothing in the column of IDs: fill that in, or remove the row")
	}
	return cells[c.index], nil
}

func split(row string, separator rune) ([]string, error) {
	r := csv.NewReader(strings.NewReader(row))
	r.Comma, r.LazyQuotes = separator, true
	return r.Read()
}
