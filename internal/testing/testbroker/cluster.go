package testbroker

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/pulsarseek/pulsarseek/internal/testing/testport"
)

//go:embed files/cluster.conf
var clusterConf string

// A Cluster is ZooKeeper, a bookie and several brokers, each in a process of its own.
// URL names every broker. Controls go to one that is up, and Admin always to the first.
type Cluster struct {
	*Real
	ZooKeeper, Bookie *Node
	Brokers           []*Node

	reserved *testport.Reservation
}

// NewCluster starts a cluster for one test, in about half a minute. It needs Java, also where
// Docker runs. Of cfg it takes EntryIndex and Settings.
func NewCluster(t testing.TB, brokers int, cfg Config) *Cluster {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	c := &Cluster{}
	t.Cleanup(func() { require.NoError(t, c.remove(t)) })
	requireAvailable(t, c.start(ctx, brokers, cfg))
	return c
}

func (c *Cluster) start(ctx context.Context, brokers int, cfg Config) error {
	jars, err := Jars(ctx)
	if err != nil {
		return err
	}
	loopback, err := loopbackName()
	if err != nil {
		return err
	}
	if c.reserved, err = testport.Reserve(2 + 2*brokers); err != nil {
		return err
	}
	ports := c.reserved.Ports
	zk := testport.Address(ports[0])
	if c.ZooKeeper, err = newNode(jars, "ZooKeeper", ports[0], []string{"org.apache.zookeeper.server.ZooKeeperServerMain"},
		"dataDir=data", fmt.Sprint("clientPort=", ports[0]), "clientPortAddress=127.0.0.1", "tickTime=2000", "forceSync=no", "admin.enableServer=false",
	); err != nil {
		return err
	}
	if c.Bookie, err = newNode(jars, "the bookie", ports[1], []string{"org.apache.bookkeeper.server.Main", "--conf"},
		"metadataServiceUri=zk+hierarchical://"+zk+"/ledgers", fmt.Sprint("bookiePort=", ports[1]), "zkTimeout=30000",
		"advertisedAddress=127.0.0.1", "listeningInterface="+loopback, "allowLoopback=true",
		"journalDirectory=journal", "ledgerDirectories=ledgers", "journalSyncData=false", "diskUsageThreshold=0.99", "diskUsageWarnThreshold=0.99",
	); err != nil {
		return err
	}
	var hosts []string
	for pair := range slices.Chunk(ports[2:], 2) {
		b, err := newNode(jars, fmt.Sprint("broker ", len(hosts)+1), pair[0], []string{"org.apache.pulsar.PulsarBrokerStarter", "--broker-conf"},
			slices.Concat([]string{
				clusterConf, "metadataStoreUrl=zk:" + zk, "configurationMetadataStoreUrl=zk:" + zk,
				fmt.Sprint("brokerServicePort=", pair[0]), fmt.Sprint("webServicePort=", pair[1]),
			}, cfg.indexSettings(), cfg.Settings)...)
		if err != nil {
			return err
		}
		b.URL, b.AdminURL = "pulsar://"+b.address, "http://"+testport.Address(pair[1])
		c.Brokers, hosts = append(c.Brokers, b), append(hosts, b.address)
	}
	if c.Real, err = newReal("pulsar://"+strings.Join(hosts, ","), c.Brokers[0].AdminURL, ""); err != nil {
		return err
	}
	c.rest.url = func() string { return c.Serving().AdminURL }

	if err := c.ZooKeeper.Start(ctx); err != nil {
		return err
	}
	// This also creates public/default.
	format := exec.CommandContext(ctx, "java", append(nodeFlags(jars), "org.apache.pulsar.PulsarClusterMetadataSetup", "--cluster", "local",
		"--metadata-store", "zk:"+zk, "--configuration-metadata-store", "zk:"+zk, "--web-service-url", c.AdminURL, "--broker-service-url", c.URL)...)
	format.Dir = c.ZooKeeper.process.dir
	if out, err := format.CombinedOutput(); err != nil {
		return fmt.Errorf("setting up the cluster's metadata: %w\n%s", err, out)
	}
	starts, ctx := errgroup.WithContext(ctx)
	for _, n := range append([]*Node{c.Bookie}, c.Brokers...) {
		starts.Go(func() error { return n.Start(ctx) })
	}
	return starts.Wait()
}

// remove first shows the end of each node's log, if the test has failed.
func (c *Cluster) remove(t testing.TB) (err error) {
	for _, n := range slices.Concat(c.Brokers, []*Node{c.Bookie, c.ZooKeeper}) {
		if n == nil {
			continue
		}
		if t.Failed() {
			t.Logf("the log of %s ends:\n%s", n.Name, n.process.logTail())
		}
		err = errors.Join(err, n.process.remove())
	}
	if c.reserved != nil {
		c.reserved.Release()
	}
	return err
}

// Serving returns a broker that has not been stopped or frozen, if there is one.
func (c *Cluster) Serving() *Node {
	return c.Brokers[max(slices.IndexFunc(c.Brokers, func(n *Node) bool { return n.up.Load() }), 0)]
}

// Owner waits until a broker that is up serves a plain topic or one partition, and returns it.
func (c *Cluster) Owner(ctx context.Context, partition string) (owner *Node, err error) {
	err = poll(ctx, func() error {
		var found struct{ BrokerURL string }
		if err := c.rest.call(ctx, http.MethodGet, "/lookup/v2/topic/"+partition, nil, &found); err != nil {
			return err
		}
		at := slices.IndexFunc(c.Brokers, func(n *Node) bool { return n.URL == found.BrokerURL && n.up.Load() })
		if at < 0 {
			return fmt.Errorf("%s is still with %s", partition, found.BrokerURL)
		}
		owner = c.Brokers[at]
		return nil
	})
	return owner, err
}

// AwaitWhole waits until all the brokers can write metadata and a new ledger, they know each other, and no bundle has two owners.
// After a freeze, or an outage of ZooKeeper, a broker answers from memory, and only later finds its session gone.
func (c *Cluster) AwaitWhole(ctx context.Context) error {
	return poll(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second) // it never answers what it had in hand by then
		defer cancel()
		owners := map[string]string{}
		for _, n := range c.Brokers {
			admin := &rest{url: func() string { return n.AdminURL }}
			id := strings.TrimPrefix(n.AdminURL, "http://")
			// A health check writes to this topic, and after an unload to a new ledger. Before the first there is no topic.
			_ = admin.call(ctx, http.MethodPut, "persistent/pulsar/"+id+"/healthcheck/unload", nil, nil)
			var known []string
			var owned map[string]struct{}
			err := errors.Join(
				admin.call(ctx, http.MethodPut, "namespaces/public/default/property/writer/"+n.Name, nil, nil),
				admin.call(ctx, http.MethodGet, "brokers/health", nil, nil),
				admin.call(ctx, http.MethodGet, "brokers/local", nil, &known),
				admin.call(ctx, http.MethodGet, "brokers/local/"+id+"/ownedNamespaces", nil, &owned),
			)
			if err != nil {
				return err
			} else if len(known) < len(c.Brokers) {
				return fmt.Errorf("%s knows only of %v", n.Name, known)
			}
			for bundle := range owned {
				if other := owners[bundle]; other != "" {
					return fmt.Errorf("%s and %s both own %s", other, n.Name, bundle)
				}
				owners[bundle] = n.Name
			}
		}
		return nil
	})
}

// MoveBundle unloads the bundle that holds a plain topic or one partition, and with split halves it too.
func (c *Cluster) MoveBundle(ctx context.Context, partition string, split bool) error {
	var bundle string
	if err := c.rest.call(ctx, http.MethodGet, "/lookup/v2/topic/"+partition+"/bundle", nil, &bundle); err != nil {
		return err
	}
	action := "/unload"
	if split {
		action = "/split?unload=true"
	}
	path := strings.SplitN(strings.TrimPrefix(partition, "persistent://"), "/", 3)
	return c.rest.call(ctx, http.MethodPut, "namespaces/"+path[0]+"/"+path[1]+"/"+bundle+action, nil, nil)
}

// DeleteLedger removes a ledger's record from ZooKeeper behind the brokers' backs, so that it can no longer be read.
func (c *Cluster) DeleteLedger(ctx context.Context, ledger int64) error {
	jars, err := Jars(ctx)
	if err != nil {
		return err
	}
	id := fmt.Sprintf("%010d", ledger)
	shell := exec.CommandContext(ctx, "java", append(nodeFlags(jars), "org.apache.zookeeper.ZooKeeperMain",
		"-server", c.ZooKeeper.address, "delete", "/ledgers/"+id[:2]+"/"+id[2:6]+"/L"+id[6:])...)
	shell.Dir = c.ZooKeeper.process.dir
	if out, err := shell.CombinedOutput(); err != nil {
		return fmt.Errorf("deleting ledger %d: %w\n%s", ledger, err, out)
	}
	return nil
}
