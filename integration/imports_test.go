package integration

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/pulsarseek/pulsarseek/"

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	require.NoError(t, err)
	return strings.Fields(string(out))
}

func TestLibraryLinksNoDriverCLIContainerOrTestCode(t *testing.T) {
	t.Parallel()
	// What the stock client links is not ours to choose.
	stock := goList(t, "-deps", "github.com/apache/pulsar-client-go/pulsar")
	unwanted := regexp.MustCompile(`pgx|sqlite|cobra|pflag|moby|docker|testcontainers|testify|goleak|rapid|opentelemetry|` +
		`^testing|/internal/testing/|pulsartest|storetest|membroker`)
	for _, pkg := range []string{"reader", "direct", "projection", "subscription", "table", "checkpoint/sqlstore"} {
		linked := goList(t, "-deps", module+pkg)
		require.Contains(t, linked, module+pkg)
		for _, dep := range linked {
			if !slices.Contains(stock, dep) {
				assert.NotRegexp(t, unwanted, dep, "linked by %s", pkg)
			}
		}
	}
}

// eachImport visits what the non-test files below a directory import of this module, whatever their build tags.
func eachImport(t *testing.T, dir string, visit func(file, imported string)) {
	visited := false
	require.NoError(t, fs.WalkDir(os.DirFS(".."), dir, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../"+name, nil, parser.ImportsOnly)
		require.NoError(t, err)
		for _, spec := range file.Imports {
			if imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module); ours {
				visited = true
				visit(name, imported)
			}
		}
		return nil
	}))
	require.True(t, visited)
}

func TestExamplesCanBeCopiedOutOfTheModule(t *testing.T) {
	t.Parallel()
	eachImport(t, "examples", func(file, imported string) {
		assert.NotContains(t, strings.Split(imported, "/"), "internal", "%s imports %s", file, imported)
	})
}

func TestProductImportsNoTestTooling(t *testing.T) {
	t.Parallel()
	tooling := regexp.MustCompile(`^(internal/testing|integration)(/|$)`)
	eachImport(t, ".", func(file, imported string) {
		if !tooling.MatchString(file) {
			assert.NotRegexp(t, tooling, imported, "imported by %s", file)
		}
	})
}

func TestTheCommandNeedsLittleButThePublicAPI(t *testing.T) {
	t.Parallel()
	allowed := []string{"layout", "retry", "typed", "version", "wire"}
	eachImport(t, "cmd", func(file, imported string) {
		if name, isInternal := strings.CutPrefix(imported, "internal/"); isInternal {
			assert.Contains(t, allowed, name, "imported by %s", file)
		}
	})
}

func TestImportsPointOneWay(t *testing.T) {
	t.Parallel()
	for pkg, allowed := range map[string][]string{
		"position":   {},
		"watermark":  {},
		"seek":       {"position"},
		"pulsartest": {},
		"checkpoint": {"position", "seek"},
		"reader":     {"position", "seek", "watermark"},
		"direct":     {},
		"projection": {"position", "seek", "watermark", "reader", "checkpoint"},
		"table":      {"position", "seek", "watermark", "reader", "checkpoint", "projection"},

		"checkpoint/sqlstore": {"position", "seek", "checkpoint"},
		"checkpoint/pgxstore": {"position", "seek", "checkpoint"},

		"subscription": {"position", "seek", "watermark", "reader"},
	} {
		for _, dep := range goList(t, "-deps", module+pkg) {
			if name, ours := strings.CutPrefix(dep, module); ours && name != pkg && !strings.Contains(name, "internal/") {
				assert.Contains(t, allowed, name, "imported by %s", pkg)
			}
			if pkg == "watermark" {
				assert.NotContains(t, dep, "pulsar-client-go")
			}
		}
	}
}

func TestEveryPackageWithPropertyTestsSeedsThem(t *testing.T) {
	t.Parallel()
	importers := func(of string) []string {
		const format = `{{range .TestImports}}{{if eq . %[1]q}}{{$.ImportPath}} {{end}}{{end}}` +
			`{{range .XTestImports}}{{if eq . %[1]q}}{{$.ImportPath}} {{end}}{{end}}`
		return goList(t, "-f", fmt.Sprintf(format, of), module+"...")
	}
	properties := importers("pgregory.net/rapid")
	require.NotEmpty(t, properties)
	assert.Subset(t, importers(module+"internal/testing/seeded"), properties)
}
