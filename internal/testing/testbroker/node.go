package testbroker

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/pulsarseek/pulsarseek/internal/testing/testport"
)

// A Node is one process of a Cluster. Its methods are called one at a time.
type Node struct {
	Name string
	// URL and AdminURL are a broker's own.
	URL, AdminURL string

	address string
	process *javaServer
	up      atomic.Bool
}

func nodeFlags(jars string) []string {
	return append(javaFlags(jars), "-Xmx512m", "-XX:MaxDirectMemorySize=512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
		"-Dlog4j.configurationFile=log4j2.properties")
}

// newNode is for a program that takes the name of its settings file last.
func newNode(jars, name string, port int, program []string, settings ...string) (*Node, error) {
	dir, err := os.MkdirTemp("", "testbroker-")
	if err != nil {
		return nil, err
	}
	n, conf := &Node{Name: name, address: testport.Address(port)}, filepath.Join(dir, "node.conf")
	if err = os.WriteFile(conf, []byte(strings.Join(settings, "\n")+"\n"), 0o600); err == nil {
		n.process, err = newProcess(dir, slices.Concat(nodeFlags(jars), []string{"-Djava.io.tmpdir=" + dir}, program, []string{conf}))
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return n, nil
}

// Start returns when the node serves. One that was killed first waits for its old session to expire.
func (n *Node) Start(ctx context.Context) error {
	const launches = 5 // a broker gives up while its old registration stands
	left := launches
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err := poll(ctx, func() error {
		if failure := n.process.failure(); left == 0 && failure != nil {
			cancel(failure)
		} else if left == launches || failure != nil {
			if left--; n.process.start(ctx) != nil {
				cancel(errors.New("cannot start " + n.Name))
			}
		}
		return n.serves(ctx)
	})
	n.up.Store(err == nil)
	return err
}

func (n *Node) serves(ctx context.Context) error {
	if n.AdminURL != "" {
		return (&rest{url: func() string { return n.AdminURL }}).call(ctx, http.MethodGet, "brokers/ready", nil, nil)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", n.address)
	if err != nil {
		return err
	}
	return conn.Close()
}

// Stop shuts the node down in good order, and keeps its data.
func (n *Node) Stop() error {
	n.up.Store(false)
	return n.process.stop(false)
}

// Kill is Stop with kill -9. It ends a frozen node too.
func (n *Node) Kill() error {
	n.up.Store(false)
	return n.process.stop(true)
}

// Freeze halts the process, whose sockets stay open, until Thaw.
func (n *Node) Freeze() error {
	n.up.Store(false)
	return n.signal("STOP")
}

// Thaw ends Freeze, and returns when the node serves. A node that ends over its lost session is started again.
func (n *Node) Thaw(ctx context.Context) error {
	if err := n.signal("CONT"); err != nil {
		return err
	}
	err := poll(ctx, func() error {
		if n.process.failure() != nil {
			return n.Start(ctx)
		}
		return n.serves(ctx)
	})
	n.up.Store(err == nil)
	return err
}

// signal goes through sh, as package syscall has no such signals on every system that this builds for.
func (n *Node) signal(name string) error {
	return exec.Command("sh", "-c", `kill -s "$0" "$1"`, name, strconv.Itoa(n.process.broker.Process.Pid)).Run()
}
