package schemas

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/rest"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/pulsarseek/pulsarseek/internal/source"
)

// fetchOverHTTP does not use the admin client, which drops a key-value schema's definition.
func (f *Finder) fetchOverHTTP(ctx context.Context, k key) (*pulsar.SchemaInfo, error) {
	web, err := f.Web()
	if err != nil {
		return nil, err
	}
	path := strings.SplitN(strings.TrimPrefix(k.topic, "persistent://"), "/", 3)
	for i := range path {
		path[i] = strings.ReplaceAll(url.QueryEscape(path[i]), "+", "%20")
	}
	if path = append(path, "schema"); len(k.version) == 8 {
		path = append(path, fmt.Sprint(binary.BigEndian.Uint64([]byte(k.version))))
	}
	address, err := url.Parse(web.ServiceURL + "/admin/v2/schemas/" + strings.Join(path, "/"))
	if err != nil {
		return nil, err
	}
	response, err := web.MakeRequestWithURLWithContext(ctx, http.MethodGet, address)
	var refusal rest.Error
	switch errors.As(err, &refusal); {
	case refusal.Code == http.StatusNotFound:
		return nil, source.ErrNotFound
	case refusal.Code == http.StatusUnauthorized, refusal.Code == http.StatusForbidden:
		return nil, fmt.Errorf("%w: HTTP status %d", source.ErrDenied, refusal.Code)
	case err != nil:
		return nil, err
	}
	defer response.Body.Close()
	var answer utils.GetSchemaResponse
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return nil, err
	}
	schema := &pulsar.SchemaInfo{Name: path[2], Schema: answer.Data, Properties: answer.Properties}
	if schema.Type, err = TypeNamed(answer.Type); err == nil && schema.Type == pulsar.KeyValue {
		schema.Schema, err = joinPair(answer.Data)
	}
	return schema, err
}

// joinPair gives a key-value schema, which the admin API shows as JSON, its stored form.
func joinPair(shown string) (string, error) {
	var pair struct{ Key, Value json.RawMessage }
	if err := json.Unmarshal([]byte(shown), &pair); err != nil {
		return "", err
	}
	var stored []byte
	for _, part := range [][]byte{pair.Key, pair.Value} {
		if string(part) == `""` { // a primitive
			part = nil
		}
		stored = append(binary.BigEndian.AppendUint32(stored, uint32(len(part))), part...)
	}
	return string(stored), nil
}
