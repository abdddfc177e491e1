package testpg

import (
	"context"
	"net/netip"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/testcontainers/testcontainers-go"
)

const image = "postgres:17-alpine"

// contained is a server in Docker. The project's CI has no Docker engine, so it does not run this.
type contained struct{ testcontainers.Container }

func startContainer(ctx context.Context, port, password string) (process, error) {
	c, err := testcontainers.Run(ctx, image,
		testcontainers.WithEnv(map[string]string{"POSTGRES_PASSWORD": password}),
		testcontainers.WithExposedPorts("5432/tcp"),
		// Docker would choose another port at each restart.
		testcontainers.WithHostConfigModifier(func(host *container.HostConfig) {
			host.PortBindings = network.PortMap{
				network.MustParsePort("5432/tcp"): {{HostIP: netip.MustParseAddr("127.0.0.1"), HostPort: port}},
			}
		}))
	if err != nil {
		_ = testcontainers.TerminateContainer(c)
		return nil, err
	}
	return contained{c}, nil
}

func (c contained) restart(ctx context.Context) error {
	var noGrace time.Duration
	if err := c.Stop(ctx, &noGrace); err != nil {
		return err
	}
	return c.Start(ctx)
}

func (c contained) stop() { _ = testcontainers.TerminateContainer(c.Container) }
