// Package docs holds the manual, and the tests that keep it true to the code.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var repository = os.DirFS("..")

// files returns the text of each file of the repository with the given extension.
func files(t *testing.T, extension string) map[string]string {
	found := map[string]string{}
	require.NoError(t, fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "testdata" || entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case path.Ext(name) == extension:
			text, err := fs.ReadFile(repository, name)
			found[name] = strings.ReplaceAll(string(text), "\r\n", "\n")
			return err
		}
		return nil
	}))
	require.NotEmpty(t, found)
	return found
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// Go code in the manual is an excerpt of a Go file, and so is compiled with it.
func TestCodeInTheManualIsCompiled(t *testing.T) {
	var sources []string
	for _, text := range files(t, ".go") {
		sources = append(sources, squeeze(text))
	}
	for name, text := range files(t, ".md") {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(text, -1) {
			excerpt := squeeze(block[1])
			compiled := slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, excerpt) })
			assert.True(t, compiled, "%s has code that no Go file has:\n%s", name, block[1])
		}
	}
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for name, text := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(text, -1) {
			target := name
			if link[1] != "" {
				target = path.Join(path.Dir(name), link[1])
			}
			_, err := fs.Stat(repository, target)
			if assert.NoError(t, err, "%s links to %s", name, link[0]) && link[2] != "" {
				assert.Contains(t, anchors(pages[target]), link[2], "%s links to %s", name, link[0])
			}
		}
	}
}

func anchors(page string) (names []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		plain := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, strings.ReplaceAll(plain, " ", "-"))
	}
	return names
}

func TestTestsThatTheManualCitesExist(t *testing.T) {
	var code strings.Builder
	for _, text := range files(t, ".go") {
		code.WriteString(text)
	}
	for name, text := range files(t, ".md") {
		for _, cited := range regexp.MustCompile("`((?:Test|Benchmark|Fuzz)[A-Z]\\w+)`").FindAllStringSubmatch(text, -1) {
			assert.True(t, strings.Contains(code.String(), "func "+cited[1]+"("), "%s cites %s", name, cited[1])
		}
	}
}
