package testbroker

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/testcontainers/testcontainers-go"
)

// dockerRuns asks the docker command, as testcontainers panics without an engine.
// It does not ask where there is no sign of one, or when TEST_DOCKER is "off".
func dockerRuns(ctx context.Context) bool {
	signs := os.Getenv("DOCKER_HOST") != "" || runtime.GOOS != "linux"
	for _, dir := range []string{"/var/run", os.Getenv("XDG_RUNTIME_DIR")} {
		if _, err := os.Stat(filepath.Join(dir, "docker.sock")); err == nil {
			signs = true
		}
	}
	return signs && os.Getenv("TEST_DOCKER") != "off" && exec.CommandContext(ctx, "docker", "info").Run() == nil
}

// A containerServer runs the broker in Docker. Testcontainers' reaper removes it
// if we die. This path has not been run: the project's CI has no Docker engine.
type containerServer struct {
	container testcontainers.Container
}

func newContainerServer(ctx context.Context, s *site) (server, error) {
	if err := s.writeConf("bindAddress=0.0.0.0", "listeningInterface=lo"); err != nil {
		return nil, err
	}
	request := testcontainers.ContainerRequest{
		Image: "apachepulsar/pulsar:" + Version,
		Env:   map[string]string{"PULSAR_STANDALONE_CONF": "/pulsar/standalone.conf"},
		Cmd:   []string{"bin/pulsar", "standalone", "--no-functions-worker", "--no-stream-storage"},
	}
	files, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		request.Files = append(request.Files, testcontainers.ContainerFile{
			HostFilePath: filepath.Join(s.dir, file.Name()), ContainerFilePath: "/pulsar/" + file.Name(), FileMode: 0o644,
		})
	}
	// Lookups name the broker's own ports, so they are the same inside and out.
	bindings := network.PortMap{}
	for _, number := range s.ports {
		port := strconv.Itoa(number)
		request.ExposedPorts = append(request.ExposedPorts, port+"/tcp")
		bindings[network.MustParsePort(port+"/tcp")] = []network.PortBinding{
			{HostIP: netip.MustParseAddr("127.0.0.1"), HostPort: port},
		}
	}
	request.HostConfigModifier = func(host *container.HostConfig) { host.PortBindings = bindings }
	c, err := testcontainers.GenericContainer(ctx, testcontainers.GenericContainerRequest{ContainerRequest: request})
	if err != nil {
		return nil, errors.Join(err, testcontainers.TerminateContainer(c))
	}
	return &containerServer{container: c}, nil
}

func (c *containerServer) start(ctx context.Context) error { return c.container.Start(ctx) }

func (c *containerServer) stop(kill bool) error {
	if !c.container.IsRunning() {
		return nil
	}
	timeout := stopTimeout
	if kill {
		timeout = 0
	}
	return c.container.Stop(context.Background(), &timeout)
}

func (c *containerServer) failure() error {
	state, err := c.container.State(context.Background())
	if err == nil && !state.Running {
		return fmt.Errorf("the broker's container ended with code %d", state.ExitCode)
	}
	return err
}

func (c *containerServer) remove() error {
	return testcontainers.TerminateContainer(c.container, testcontainers.StopTimeout(0))
}
