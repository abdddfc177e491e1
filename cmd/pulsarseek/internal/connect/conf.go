package connect

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pulsarseek/pulsarseek/internal/typed"
)

const maxFileBytes = 1 << 20

var (
	// windowsPath is a line whose backslashes were not doubled, as properties ask.
	windowsPath = regexp.MustCompile(`(?m)^.*\b[A-Za-z]:\\[^\\].*$`)
	// shellComment begins a comment in a shell, and is part of the value in properties.
	shellComment = regexp.MustCompile(`(^|[\s\pZ])#`)
	// enclosed is a value in quotes or a JSON object, in which nothing begins a comment.
	enclosed = regexp.MustCompile(`^("[^"]*"|'[^']*'|\{.*\})\s*$`)
)

// parseConf reads the Java properties that Pulsar's own tools do. A value may be in quotes, or a Windows path.
func parseConf(text string) (Settings, error) {
	// The loader does not join a continued line that ends in CRLF.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	text = windowsPath.ReplaceAllStringFunc(text, func(line string) string { return strings.ReplaceAll(line, `\`, `\\`) })
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	loaded, err := loader.LoadBytes([]byte(text + "\n"))
	if err != nil {
		return Settings{}, fmt.Errorf("it is not a file of key=value lines: %w", err)
	}
	values := map[string]string{}
	for _, key := range loaded.Keys() {
		value, _ := loaded.Get(key)
		if err := checkDecoded(key + value); err != nil {
			return Settings{}, err
		}
		if key == "export" { // or a setting such as useTls would be lost
			return Settings{}, errors.New(`a line begins with "export", and this is a file of key=value lines: remove that word`)
		}
		values[strings.ToLower(typed.Trim(key))] = value
	}

	var commentErr error
	settings, err := confSettings(func(key string) string {
		value := values[strings.ToLower(key)]
		if shellComment.MatchString(value) && !enclosed.MatchString(value) {
			commentErr = fmt.Errorf("a comment follows %s, and would count as part of its value: "+
				"move it to a line of its own, or put a value that has a # in quotes", key)
		}
		return typed.Trim(value)
	})
	if commentErr != nil {
		return Settings{}, commentErr
	}
	return settings, err
}

func confSettings(get func(key string) string) (Settings, error) {
	s := Settings{
		URL:         cmp.Or(get("brokerServiceUrl"), get("serviceUrl")),
		AdminURL:    get("webServiceUrl"),
		Listener:    get("listenerName"),
		Credentials: Credentials{Plugin: get("authPlugin"), Params: get("authParams")},
		TLS: TLS{
			CA:             get("tlsTrustCertsFilePath"),
			Cert:           cmp.Or(get("tlsCertificateFilePath"), get("tlsCertFile")),
			Key:            get("tlsKeyFilePath"),
			Insecure:       get("tlsAllowInsecureConnection"),
			VerifyHostname: get("tlsEnableHostnameVerification"),
		},
	}
	useTLS, tlsErr := isTrue("useTls", get("useTls"), false)
	keyStore, storeErr := isTrue("useKeyStoreTls", get("useKeyStoreTls"), false)
	switch err := errors.Join(tlsErr, storeErr); {
	case err != nil:
		return Settings{}, err
	case keyStore:
		return Settings{}, errors.New("useKeyStoreTls is set, and Java key stores cannot be read: export them as PEM, and set tlsTrustCertsFilePath")
	case get("proxyServiceUrl") != "":
		return Settings{}, errors.New("proxyServiceUrl is set, and SNI routing is not supported: give the URL of a Pulsar proxy or a broker")
	case useTLS && s.URL != "" && (strings.HasPrefix(s.URL, "pulsar://") || !strings.Contains(s.URL, "://")):
		s.URL = "pulsar+ssl://" + strings.TrimPrefix(s.URL, "pulsar://")
	case useTLS && s.URL == "":
		s.wantsTLS = true
	}
	return s, nil
}

// checkDecoded refuses text that came from a file in an encoding that readText does not know.
func checkDecoded(text string) error {
	if strings.ContainsAny(text, "\x00\ufffd") {
		return errors.New("it is neither UTF-8 nor UTF-16 with a byte order mark: save it as UTF-8")
	}
	return nil
}

// readText reads a small file in UTF-8, or in UTF-16 with a byte order mark. Other
// bytes are no error here, because they may be in a comment.
func readText(path string) (string, error) {
	file, err := os.Open(expandHome(path))
	if pathErr := new(fs.PathError); errors.As(err, &pathErr) {
		return "", pathErr.Err // the path may be a secret that was given in its place
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxFileBytes {
		return "", errors.New("it is over 1 MiB: check the path")
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	return string(data), err
}

// expandHome does what a shell would have, had the path not come from a file.
func expandHome(path string) string {
	for _, prefix := range []string{"~/", "$HOME/", "${HOME}/"} {
		if rest, ok := strings.CutPrefix(path, prefix); ok {
			if home, err := os.UserHomeDir(); err == nil {
				return home + "/" + rest
			}
		}
	}
	return path
}
