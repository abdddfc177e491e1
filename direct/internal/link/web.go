package link

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// A webService is the service of an http:// or https:// URL.
type webService struct {
	pool   *Pool
	client *webClient
}

func newWebService(p *Pool) webService {
	return webService{p, newWebClient(p.life, p.settings)}
}

// get decodes the answer of one of the URL's hosts.
func get[Answer any](ctx context.Context, s webService, path string) (answer Answer, err error) {
	err = s.pool.inTurn(ctx, func(ctx context.Context, host string) error {
		return s.client.get(ctx, host, path, &answer)
	})
	return answer, err
}

// topicPath is a name as it stands in a URL. The broker decodes its last part as a form value.
func topicPath(topic layout.Name) string {
	name := topic.Path()
	last := strings.LastIndex(name, "/")
	return "persistent/" + namespacePath(name[:max(last, 0)]) + "/" + url.QueryEscape(name[last+1:])
}

func namespacePath(namespace string) string { return (&url.URL{Path: namespace}).EscapedPath() }

func (s webService) lookUp(ctx context.Context, partition layout.Name) (route, error) {
	path := "/lookup/v2/topic/" + topicPath(partition)
	if listener := s.pool.settings.ListenerName; listener != "" {
		path += "?listenerName=" + url.QueryEscape(listener)
	}
	type owner struct {
		URL    string `json:"brokerUrl"`
		TLSURL string `json:"brokerUrlTls"`
	}
	found, err := get[owner](ctx, s, path)
	if err != nil {
		return route{}, err
	}
	address, err := s.pool.settings.brokerAddress(found.URL, found.TLSURL)
	return route{address: address}, err
}

func (webService) countingMayCreate(context.Context) (bool, error) { return false, nil }

func (s webService) countPartitions(ctx context.Context, topic layout.Name) (uint32, error) {
	type metadata struct {
		Partitions *uint32 `json:"partitions"`
	}
	found, err := get[metadata](ctx, s, "/admin/v2/"+topicPath(topic)+"/partitions?checkAllowAutoCreation=false")
	if err != nil {
		return 0, err
	}
	if found.Partitions == nil {
		return 0, errors.New("the answer has no number of partitions: check that the URL is Pulsar's web service")
	}
	return *found.Partitions, nil
}

func (s webService) list(ctx context.Context, known *Listing) (*Listing, error) {
	names, err := get[[]string](ctx, s, "/admin/v2/namespaces/"+namespacePath(known.namespace)+"/topics?mode=PERSISTENT")
	if err != nil {
		return nil, err
	}
	return &Listing{Names: names, namespace: known.namespace}, nil
}

// getSchema asks the partition's owner. The web service would rewrite a key-value schema as JSON.
func (s webService) getSchema(ctx context.Context, request schemaRequest) (*wire.GetSchemaResponse, error) {
	conn, err := s.pool.Owner(ctx, request.partition)
	if err != nil {
		return nil, err
	}
	return call[*wire.GetSchemaResponse](ctx, conn, request.command)
}
