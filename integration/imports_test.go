package integration

import (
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
		`^testing|testbroker|testpg|pulsartest|storetest|membroker|/history`)
	for _, pkg := range []string{"reader", "direct", "projection"} {
		linked := goList(t, "-deps", module+pkg)
		require.Contains(t, linked, module+pkg)
		for _, dep := range linked {
			if !slices.Contains(stock, dep) {
				assert.NotRegexp(t, unwanted, dep, "linked by %s", pkg)
			}
		}
	}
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
