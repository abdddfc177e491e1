package testbroker

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
)

var (
	//go:embed files/pom.xml
	pom []byte
	//go:embed files/log4j2.properties
	logProperties []byte
)

// Jars returns the folder of Pulsar's jars, the Java client's among them. The
// first call on a machine fetches them with Maven. The error may be ErrUnavailable.
func Jars(ctx context.Context) (string, error) {
	// macOS has a java command even when it has no Java.
	if err := exec.CommandContext(ctx, "java", "-version").Run(); err != nil {
		return "", fmt.Errorf("%w (%w)", ErrUnavailable, err)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	jars := filepath.Join(cache, "pulsar-jars", Version)
	if err := os.MkdirAll(filepath.Dir(jars), 0o750); err != nil {
		return "", err
	}
	// Test binaries start together, and Maven's repository is not safe to share.
	lock := flock.New(jars + ".lock")
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(jars); err == nil {
		return jars, nil
	}
	return jars, fetchJars(ctx, jars)
}

func fetchJars(ctx context.Context, jars string) error {
	if _, err := exec.LookPath("mvn"); err != nil {
		return fmt.Errorf("%w (%w)", ErrUnavailable, err)
	}
	work := jars + ".partial"
	defer os.RemoveAll(work)
	if err := os.MkdirAll(work, 0o750); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(work, "pom.xml"), pom, 0o600); err != nil {
		return err
	}
	mvn := exec.CommandContext(ctx, "mvn", "-B", "-q", "dependency:copy-dependencies",
		"-Dpulsar.version="+Version, "-DincludeScope=runtime", "-DoutputDirectory=lib")
	mvn.Dir = work
	if out, err := mvn.CombinedOutput(); err != nil {
		return fmt.Errorf("fetching Pulsar %s with Maven: %w\n%s", Version, err, out)
	}
	return os.Rename(filepath.Join(work, "lib"), jars)
}

// javaFlags put the jars on the class path and open what Netty and BookKeeper need.
func javaFlags(jars string) []string {
	flags := []string{"-cp", filepath.Join(jars, "*"),
		"-Dio.netty.tryReflectionSetAccessible=true", "-Djava.net.preferIPv4Stack=true"}
	for _, pkg := range []string{
		"java.base/java.io", "java.base/java.util.zip", "java.base/java.nio", "java.base/jdk.internal.misc",
		"java.base/sun.net", "java.base/jdk.internal.platform", "java.management/sun.management",
		"jdk.management/com.sun.management.internal",
	} {
		flags = append(flags, "--add-opens", pkg+"=ALL-UNNAMED")
	}
	return flags
}

// JavaCommand returns a command that runs a single-file Java program against
// Pulsar's jars, with their logging off. It needs a JDK.
func JavaCommand(ctx context.Context, file string, args ...string) (*exec.Cmd, error) {
	if _, err := exec.LookPath("javac"); err != nil {
		return nil, fmt.Errorf("%w (this needs a JDK: %w)", ErrUnavailable, err)
	}
	jars, err := Jars(ctx)
	if err != nil {
		return nil, err
	}
	flags := append(javaFlags(jars), "-Dlog4j2.level=OFF", file)
	return exec.CommandContext(ctx, "java", append(flags, args...)...), nil
}

// Java runs a JavaCommand to its end, and returns its standard output.
func Java(t testing.TB, file string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	cmd, err := JavaCommand(ctx, file, args...)
	requireAvailable(t, err)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s%s", out, &stderr)
	return string(out)
}
