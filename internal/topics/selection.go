package topics

import "github.com/pulsarseek/pulsarseek/internal/layout"

// Selection is that of package layout.
type Selection = layout.Selection

// Select is layout.Select.
func Select(typed []string, pattern string) (Selection, error) { return layout.Select(typed, pattern) }
