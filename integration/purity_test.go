package integration

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDecisionsHaveNoLockGoroutineClockOrNetwork(t *testing.T) {
	t.Parallel()
	for _, dir := range []string{
		"internal/layout", "internal/durable", "internal/durable/entries", "direct/internal/tail", "projection/internal/caughtup",
		"reader/internal/cursor", "reader/internal/disorder", "reader/internal/life", "reader/internal/loss", "reader/internal/until",
	} {
		names, err := filepath.Glob("../" + dir + "/*.go")
		require.NoError(t, err)
		require.NotEmpty(t, names, dir)
		for _, name := range names {
			if strings.HasSuffix(name, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
			require.NoError(t, err)
			for node := range ast.Preorder(file) {
				switch node := node.(type) {
				case *ast.ImportSpec:
					assert.NotRegexp(t, `^"(sync|context|net|os)["/]`, node.Path.Value, name)
				case *ast.GoStmt, *ast.ChanType:
					t.Errorf("%s has a goroutine or a channel", name)
				case *ast.SelectorExpr:
					if pkg, ok := node.X.(*ast.Ident); ok && pkg.Name == "time" {
						assert.NotRegexp(t, `^(Now|Since|Until|Sleep|After|Tick|New)`, node.Sel.Name, "%s reads the clock", name)
					}
				}
			}
		}
	}
}
