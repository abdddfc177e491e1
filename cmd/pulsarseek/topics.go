package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/typed"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// topics are what a reader reads.
type topics struct {
	names   []string
	pattern string
}

// A selection is the topics of a command line.
type selection struct {
	topics
	partitions []int32
	compacted  bool
	// forView says that targets are to be resolved as a view would.
	forView bool
}

func (s *selection) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.SortFlags = false
	s.addPartitionFlag(command, "only the partitions with these `INDEXES`, such as 0,2")
	flags.StringVar(&s.pattern, "pattern", "", "add the topics of one namespace whose whole name matches a `REGEXP`")
	flags.BoolVar(&s.compacted, "compacted", false, "read the compacted topic: the newest message of each key")
	command.MarkFlagsMutuallyExclusive("partition", "pattern")
	command.ValidArgsFunction = cobra.NoFileCompletions
}

func (s *selection) addPartitionFlag(command *cobra.Command, usage string) {
	command.Flags().Int32SliceVarP(&s.partitions, "partition", "p", nil, usage)
	command.Flags().Lookup("partition").DefValue = "" // or the help says "default []"
}

// globStar is a * that repeats nothing, or one character of a name.
var globStar = regexp.MustCompile(`(^|^[\w/-]|[^\\][\w/-])\*`)

const notAGlob = "--pattern takes a regular expression, not a glob: write .* for * and . for ?"

// check takes the command's arguments as topics.
func (s *selection) check(args []string, c *console) (err error) {
	if len(args) == 0 && s.pattern == "" {
		return usagef("give at least one topic, or --pattern")
	}
	switch _, err := regexp.Compile(s.pattern); {
	case err != nil && strings.ContainsAny(s.pattern, "*?"):
		return usagef("%w; %s", err, notAGlob)
	case err != nil:
		return usagef("--pattern: %w", err)
	case globStar.MatchString(s.pattern): // it is valid, and may match some of what was meant
		c.warnf("warning: %s", notAGlob)
	}
	s.names, err = fullNames(args)
	return err
}

func fullNames(given []string) ([]string, error) {
	names := make([]string, len(given))
	for i, name := range given {
		parsed, err := layout.Accept(typed.Trim(name))
		if err != nil {
			return nil, usageError{err}
		}
		names[i] = parsed.String()
	}
	return names, nil
}

// narrow applies --partition.
func (s *selection) narrow(ctx context.Context, c *cluster) (topics, error) {
	if len(s.partitions) == 0 {
		return s.topics, nil
	}
	var chosen topics
	for _, topic := range s.names {
		set, err := c.resolve(ctx, topics{names: []string{topic}}, seek.Latest())
		if err != nil {
			return topics{}, err
		}
		all := set.Partitions()
		for _, index := range s.partitions {
			at := slices.IndexFunc(all, func(name string) bool { return indexOf(name) == index })
			if at < 0 {
				return topics{}, usagef("%s has no partition %d: choose from %d to %d", topic, index, indexOf(all[0]), indexOf(all[len(all)-1]))
			}
			chosen.names = append(chosen.names, all[at])
		}
	}
	return chosen, nil
}

func indexOf(partition string) int32 { return layout.Of(partition).Index() }

// A place names a partition in a report.
type place struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

func placeOf(partition string) place {
	name := layout.Of(partition)
	return place{name.Topic().String(), name.Index()}
}

func errNoMatch(pattern string) error {
	return fmt.Errorf("%w: none matches the pattern %q, a regular expression that must match the whole name", reader.ErrNotFound, pattern)
}
