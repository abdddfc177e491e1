package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pulsarseek/pulsarseek/internal/typed"
)

// flagError words the parser's complaints for people. It keeps out the value of a flag
// with the wrong number of dashes, such as -token=SECRET, which the parser quotes whole.
func flagError(command *cobra.Command, args []string, err error) error {
	for _, arg := range args {
		flag, value, _ := strings.Cut(arg, "=")
		name := strings.TrimLeft(flag, "-")
		if dashes := len(flag) - len(name); dashes == 0 || dashes == 2 || len(name) < 2 {
			continue
		}
		if command.Flags().Lookup(name) != nil {
			return fmt.Errorf("%s is not a flag: write --%s, with two dashes", flag, name)
		}
		if value != "" {
			return fmt.Errorf("%s is not a flag", typed.Quote(flag))
		}
	}
	var (
		unknown *pflag.NotExistError
		invalid *pflag.InvalidValueError
	)
	if text, _, found := strings.Cut(err.Error(), "' in -"); errors.As(err, &unknown) {
		if found { // an unknown letter, as in -tSECRET
			text += "'"
		}
		if meant := flagsLike(command, unknown.GetSpecifiedName()); len(meant) > 0 {
			text += ": did you mean --" + strings.Join(meant, " or --") + "?"
		}
		return errors.New(text)
	}
	if errors.As(err, &invalid) && errors.Is(err, strconv.ErrSyntax) && strings.HasPrefix(invalid.GetFlag().Value.Type(), "int") {
		return fmt.Errorf("--%s takes a whole number, not %s", invalid.GetFlag().Name, typed.Quote(invalid.GetValue()))
	}
	return err
}

// otherNames are what other tools, and other commands of this one, call a flag.
var otherNames = map[string][]string{
	"from": {"since", "start", "begin", "offset", "at"}, "until": {"to", "end", "stop", "before"}, "at": {"from", "time"},
	"last": {"tail"}, "count": {"limit", "max", "num-messages"}, "format": {"o", "output", "json"}, "url": {"broker", "service-url"},
	"to": {"dest", "destination", "target", "from"}, "grep": {"filter", "match"},
}

func flagsLike(command *cobra.Command, name string) (meant []string) {
	plain := strings.NewReplacer("-", "", "_", "").Replace
	isTime := name != "" && name[0] >= '0' && name[0] <= '9' // as in -5m
	var longer []string
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if slices.Contains(otherNames[flag.Name], name) || isTime && (flag.Name == "from" || flag.Name == "at") {
			meant = append(meant, flag.Name)
		} else if len(name) > 1 && !flag.Hidden && strings.HasPrefix(plain(flag.Name), plain(strings.ToLower(name))) {
			longer = append(longer, flag.Name)
		}
	})
	if len(meant) > 0 {
		return meant
	}
	return longer
}
