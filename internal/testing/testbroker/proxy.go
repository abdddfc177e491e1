package testbroker

import (
	"bufio"
	"context"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"
)

// A Proxy stands between one test's clients and a broker's plain port, and stages
// network faults for them alone. It rewrites lookup answers, so that they never
// find a way round it. Its methods may be called from any goroutine.
type Proxy struct {
	// URL is the service URL for clients.
	URL string

	token   string
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	fronts   map[string]string // a broker's URL to that of our listener for it
	links    context.Context   // the life of the connections accepted since the last Drop
	drop     context.CancelFunc
	accepted int
	down     bool
	stalled  chan struct{} // closed by Resume; nil if not stalled
	delay    time.Duration
	filter   func(Frame) bool
}

// Proxy starts a proxy to the broker, which is closed with the test.
func (b *Broker) Proxy(t testing.TB) *Proxy {
	t.Helper()
	p, err := NewProxy(b.URL)
	require.NoError(t, err)
	p.token = b.Token
	t.Cleanup(p.Close)
	return p
}

// NewProxy starts a proxy to a pulsar:// URL. The caller closes it.
func NewProxy(url string) (*Proxy, error) {
	p := &Proxy{fronts: map[string]string{}}
	p.life, p.end = context.WithCancel(context.Background())
	p.links, p.drop = context.WithCancel(p.life)
	var hosts []string
	for host := range strings.SplitSeq(strings.TrimPrefix(url, "pulsar://"), ",") {
		front, err := p.front("pulsar://" + host)
		if err != nil {
			p.Close()
			return nil, err
		}
		hosts = append(hosts, strings.TrimPrefix(front, "pulsar://"))
	}
	p.URL = "pulsar://" + strings.Join(hosts, ",")
	return p, nil
}

// ClientOptions are the broker's, but for the URL.
func (p *Proxy) ClientOptions() pulsar.ClientOptions {
	return (&Broker{URL: p.URL, Token: p.token}).ClientOptions()
}

// Drop closes every connection, and loses what was on its way. New ones work.
func (p *Proxy) Drop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drop()
	p.links, p.drop = context.WithCancel(p.life)
}

// Down is Drop, and closes each new connection at once, until Up.
func (p *Proxy) Down() {
	p.locked(func() { p.down = true })
	p.Drop()
}

// Up ends Down.
func (p *Proxy) Up() { p.locked(func() { p.down = false }) }

// Stall keeps connections open, new ones too, and passes nothing either way until Resume.
func (p *Proxy) Stall() {
	p.locked(func() {
		if p.stalled == nil {
			p.stalled = make(chan struct{})
		}
	})
}

// Resume ends Stall, and passes on what was held.
func (p *Proxy) Resume() {
	p.locked(func() {
		if p.stalled != nil {
			close(p.stalled)
			p.stalled = nil
		}
	})
}

// DelayReplies makes all that the broker sends from now on late by d. Zero ends that.
func (p *Proxy) DelayReplies(d time.Duration) { p.locked(func() { p.delay = d }) }

// Filter shows keep each frame before it is passed on; false loses the frame. It
// is called from several goroutines, may call the proxy's other methods, and holds
// up one direction of one connection while it runs. Nil ends the filtering.
func (p *Proxy) Filter(keep func(Frame) bool) { p.locked(func() { p.filter = keep }) }

// Connections counts the connections accepted so far, also while down.
func (p *Proxy) Connections() (n int) {
	p.locked(func() { n = p.accepted })
	return n
}

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	p.end()
	p.running.Wait()
}

func (p *Proxy) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

// front returns the URL at which we stand in for a broker: a cluster has several.
func (p *Proxy) front(url string) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if front, ok := p.fronts[url]; ok {
		return front, nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(p.life, func() { _ = listener.Close() })
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.link(client, strings.Trim(strings.TrimPrefix(url, "pulsar://"), "/")) })
		}
	})
	p.fronts[url] = "pulsar://" + listener.Addr().String()
	return p.fronts[url], nil
}

// link serves one client connection until either side or Drop ends it.
func (p *Proxy) link(client net.Conn, address string) {
	defer client.Close()
	p.mu.Lock()
	p.accepted++
	down := p.down
	ctx, end := context.WithCancel(p.links)
	p.mu.Unlock()
	defer end()
	if down {
		return
	}
	broker, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	defer broker.Close()
	for _, way := range []struct {
		from, to net.Conn
		reply    bool
	}{{client, broker, false}, {broker, client, true}} {
		// The queue lets delays overlap, as on a slow network, and not add up.
		queue := make(chan queued, 256)
		p.running.Go(func() {
			defer close(queue)
			p.receive(ctx, way.from, way.reply, queue)
		})
		p.running.Go(func() {
			defer end()
			p.forward(ctx, queue, way.to)
		})
	}
	<-ctx.Done()
}

type queued struct {
	Frame
	due time.Time
}

func (p *Proxy) receive(ctx context.Context, from net.Conn, reply bool, queue chan<- queued) {
	for in := bufio.NewReaderSize(from, 64<<10); ; {
		frame, err := readFrame(in, reply)
		if err != nil {
			return
		}
		frame.sender = from
		if frame.Command == CommandLookupResponse {
			frame.redirect(func(url string) string {
				front, _ := p.front(url) // An empty URL fails the client's lookup.
				return front
			})
		}
		next := queued{Frame: frame}
		if reply {
			p.locked(func() { next.due = time.Now().Add(p.delay) })
		}
		select {
		case queue <- next:
		case <-ctx.Done():
			return
		}
	}
}

func (p *Proxy) forward(ctx context.Context, queue <-chan queued, to net.Conn) {
	out := bufio.NewWriterSize(to, 64<<10)
	for next := range queue {
		var keep func(Frame) bool
		var stalled bool
		p.locked(func() { keep, stalled = p.filter, p.stalled != nil })
		if wait := time.Until(next.due); wait > 0 || stalled || keep != nil {
			// A fault may wait, and must not hold back the frames before it.
			if out.Flush() != nil {
				return
			}
			select {
			case <-time.After(wait):
			case <-ctx.Done():
			}
			p.awaitResume(ctx)
			p.locked(func() { keep = p.filter })
		}
		if ctx.Err() == nil && keep != nil && !keep(next.Frame) {
			continue
		}
		if ctx.Err() != nil {
			return
		}
		// No frame is split between two writes, as Frame.Refuse may write in between.
		if len(next.Bytes) > out.Available() && out.Flush() != nil {
			return
		}
		if _, err := out.Write(next.Bytes); err != nil || len(queue) == 0 && out.Flush() != nil {
			return
		}
	}
	p.awaitResume(ctx) // A stall hides even that the other side has closed.
}

func (p *Proxy) awaitResume(ctx context.Context) {
	var stalled chan struct{}
	if p.locked(func() { stalled = p.stalled }); stalled != nil {
		select {
		case <-stalled:
		case <-ctx.Done():
		}
	}
}
