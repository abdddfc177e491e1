package main

import (
	"regexp"
	"slices"
	"strings"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/spf13/pflag"
)

// A filter says which messages to print. Every flag that is given must match.
type filter struct {
	keys       []string
	properties []string
	grep       string
	payload    *regexp.Regexp
}

func (f *filter) addFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.keys, "key", nil, "only messages with this `KEY`; repeat it to allow others")
	flags.StringArrayVar(&f.properties, "property", nil, "only messages with this property, as `NAME[=VALUE]`; repeat it to require more")
	flags.StringVar(&f.grep, "grep", "", "only messages whose payload contains a match of `REGEXP`")
}

func (f *filter) check() (err error) {
	if f.grep != "" {
		if f.payload, err = regexp.Compile(f.grep); err != nil {
			return usagef("--grep: %w", err)
		}
	}
	return nil
}

func (f *filter) matchesMetadata(m pulsar.Message) bool {
	if len(f.keys) > 0 && !slices.Contains(f.keys, m.Key()) {
		return false
	}
	for _, property := range f.properties {
		name, want, exact := strings.Cut(property, "=")
		if value, ok := m.Properties()[name]; !ok || exact && value != want {
			return false
		}
	}
	return true
}
