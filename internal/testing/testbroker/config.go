package testbroker

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/pulsarseek/pulsarseek/internal/testing/testport"
)

//go:embed files/standalone.conf
var standaloneConf string

// KeepCached is a setting for benchmarks. By default an entry is cached for a second, so a
// reader's rate would depend on who read before it.
const KeepCached = "managedLedgerCacheEvictionTimeThresholdMillis=600000"

// StoreEachCompaction is a setting for a broker that is killed between quick compactions. By default
// it stores a cursor once a second at most, and may come back with a compacted copy that it has deleted.
const StoreEachCompaction = "managedLedgerDefaultMarkDeleteRateLimit=0"

// Config says how a private broker differs from the default one, which keeps
// every message and creates missing topics.
type Config struct {
	// EntryIndex numbers every message, as pulsar.Message.Index shows.
	EntryIndex bool
	// Transactions starts the transaction coordinator.
	Transactions bool
	// Secure demands a token or a client certificate, checks permissions, and adds
	// TLS ports: see Real.Security.
	Secure bool
	// Settings are further "key=value" lines of broker.conf. They win over the rest.
	// "$URL" stands for the broker's own.
	Settings []string

	// Brief marks a broker for a few tests. Java's optimising compiler would take
	// more CPU there than it saves, but a benchmark needs it.
	Brief bool
}

func (c Config) indexSettings() []string {
	if !c.EntryIndex {
		return nil
	}
	return []string{
		"brokerEntryMetadataInterceptors=org.apache.pulsar.common.intercept.AppendIndexMetadataInterceptor",
		"exposingBrokerEntryMetadataToClientEnabled=true",
	}
}

// A site is a broker's folder, ports and settings, however it is then run.
type site struct {
	dir           string
	reserved      *testport.Reservation
	ports         []int // those that clients use
	bookiePort    int
	url, adminURL string
	token         string
	security      *Security
	settings      []string
	brief         bool
}

func newSite(cfg Config) (*site, error) {
	reserved, err := testport.Reserve(5)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "testbroker-")
	if err != nil {
		reserved.Release()
		return nil, err
	}
	ports := reserved.Ports[:4]
	s := &site{
		dir:        dir,
		reserved:   reserved,
		ports:      ports,
		bookiePort: reserved.Ports[4],
		brief:      cfg.Brief,
		url:        fmt.Sprintf("pulsar://127.0.0.1:%d", ports[0]),
		adminURL:   fmt.Sprintf("http://127.0.0.1:%d", ports[1]),
		settings:   []string{fmt.Sprint("brokerServicePort=", ports[0]), fmt.Sprint("webServicePort=", ports[1])},
	}
	s.settings = append(s.settings, cfg.indexSettings()...)
	if cfg.Transactions {
		s.settings = append(s.settings, "transactionCoordinatorEnabled=true")
	}
	if cfg.Secure {
		if err := s.secure(ports[2], ports[3]); err != nil {
			return nil, errors.Join(err, s.remove())
		}
	}
	for _, setting := range cfg.Settings {
		s.settings = append(s.settings, strings.ReplaceAll(setting, "$URL", s.url))
	}
	return s, nil
}

func (s *site) remove() error {
	s.reserved.Release()
	return os.RemoveAll(s.dir)
}

// writeConf writes standalone.conf, in which a later line beats an earlier one.
func (s *site) writeConf(extra ...string) error {
	conf := standaloneConf + strings.Join(append(extra, s.settings...), "\n") + "\n"
	return os.WriteFile(filepath.Join(s.dir, "standalone.conf"), []byte(conf), 0o600)
}
