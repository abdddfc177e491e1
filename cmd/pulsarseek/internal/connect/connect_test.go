package connect

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const conf = `# Pulsar client settings
webServiceUrl=https://broker.example:8443/
brokerServiceUrl=pulsar+ssl://broker.example:6651/
authPlugin=org.apache.pulsar.client.impl.auth.AuthenticationToken
authParams=token:abc.def
tlsAllowInsecureConnection=false
tlsTrustCertsFilePath=/etc/pulsar/ca.pem
`

func write(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func resolve(flags Settings, env map[string]string) (Settings, error) {
	s, err := flags.Resolve(func(name string) string { return env[name] })
	s.Config = ""
	return s, err
}

func utf16(t *testing.T, text string, order unicode.Endianness, bom unicode.BOMPolicy) string {
	text, err := unicode.UTF16(order, bom).NewEncoder().String(text)
	require.NoError(t, err)
	return text
}

func TestConfReadsTheSameHoweverItWasSaved(t *testing.T) {
	for name, text := range map[string]string{
		"plain":             conf,
		"Notepad":           "\ufeff" + strings.ReplaceAll(conf, "\n", "\r\n"),
		"old Mac":           strings.ReplaceAll(conf, "\n", "\r"),
		"PowerShell":        utf16(t, conf, unicode.LittleEndian, unicode.UseBOM),
		"UTF-16 BE":         utf16(t, conf, unicode.BigEndian, unicode.UseBOM),
		"Latin-1 comments":  "# r\xe9glages\n" + conf,
		"no last newline":   strings.TrimSpace(conf),
		"spaces":            strings.NewReplacer("=", " = \u00a0", "\n", " \t\n  ").Replace(conf),
		"colons":            strings.ReplaceAll(conf, "=", ": "),
		"Properties.store":  strings.ReplaceAll(conf, ":", `\:`),
		"quotes":            strings.NewReplacer("=", `="`, "\n", "\"\n").Replace(conf),
		"continued":         strings.ReplaceAll(conf, "token:", "token:\\\r\n    "),
		"key case":          strings.ReplaceAll(conf, "ServiceUrl", "ServiceURL"),
		"appended defaults": "brokerServiceUrl=pulsar://localhost:6650/\nauthParams=\n" + conf,
		"useTls":            strings.ReplaceAll(conf, "pulsar+ssl", "pulsar") + "useTls=TRUE\n",
	} {
		s, err := resolve(Settings{Config: write(t, text)}, nil)
		require.NoError(t, err, name)
		require.Equal(t, Settings{
			URL: "pulsar+ssl://broker.example:6651", AdminURL: "https://broker.example:8443/", AdminOptional: true,
			Credentials: Credentials{Plugin: "org.apache.pulsar.client.impl.auth.AuthenticationToken", Params: "token:abc.def"},
			TLS:         TLS{CA: "/etc/pulsar/ca.pem", Insecure: "false"},
		}, s, name)
	}
}

func TestValuesBeyondASCIIKeepTheirLetters(t *testing.T) {
	const text = conf + "tlsTrustCertsFilePath=/home/zoë/ca.pem"
	for _, saved := range []string{text, utf16(t, text, unicode.LittleEndian, unicode.UseBOM), strings.ReplaceAll(text, "ë", `\u00eb`)} {
		s, err := resolve(Settings{Config: write(t, saved)}, nil)
		require.NoError(t, err)
		require.Equal(t, "/home/zoë/ca.pem", s.CA)
	}
}

func TestFileInAnotherEncodingIsRefusedWithTheRemedy(t *testing.T) {
	for name, flags := range map[string]Settings{
		"UTF-16 LE, no mark":    {Config: write(t, utf16(t, conf, unicode.LittleEndian, unicode.IgnoreBOM))},
		"UTF-16 BE, no mark":    {Config: write(t, utf16(t, conf, unicode.BigEndian, unicode.IgnoreBOM))},
		"UTF-16 appended":       {Config: write(t, conf+utf16(t, "listenerName=a\n", unicode.LittleEndian, unicode.IgnoreBOM))},
		"Latin-1 value":         {Config: write(t, conf+"authParams=token:s3cret\xe9")},
		"Latin-1 after a mark":  {Config: write(t, "\ufeff"+conf+"listenerName=\xe9")},
		"Latin-1 space in key":  {Config: write(t, conf+"listenerName\xa0=a")},
		"token in UTF-16":       {Credentials: Credentials{TokenFile: write(t, utf16(t, "s3cret", unicode.LittleEndian, unicode.IgnoreBOM))}},
		"token in curly quotes": {Credentials: Credentials{TokenFile: write(t, "\x93s3cret\x94")}},
	} {
		s, err := resolve(flags, nil)
		if err == nil {
			_, _, err = s.Options()
		}
		require.ErrorContains(t, err, "save it as UTF-8", name)
		require.NotContains(t, err.Error(), "s3cret", name)
	}
}

func TestWindowsPathsKeepTheirBackslashes(t *testing.T) {
	for _, path := range []string{`C:\users\tom\ca.pem`, `C:\\users\\tom\\ca.pem`, `C\:\\users\\tom\\ca.pem`} {
		s, err := resolve(Settings{Config: write(t, conf+"tlsTrustCertsFilePath="+path)}, nil)
		require.NoError(t, err)
		require.Equal(t, `C:\users\tom\ca.pem`, s.CA)
	}
}

func TestHigherSourceReplacesCredentialsAndTheAdminURL(t *testing.T) {
	env := map[string]string{"PULSAR_CLIENT_CONF": write(t, conf), "PULSAR_TOKEN": "from-env"}
	s, err := resolve(Settings{}, env)
	require.NoError(t, err)
	require.Equal(t, Credentials{Token: "from-env"}, s.Credentials)
	require.NotEmpty(t, s.AdminURL)

	s, err = resolve(Settings{URL: "other:6650, spare:6650", Credentials: Credentials{TokenFile: "token"}}, env)
	require.NoError(t, err)
	require.Equal(t, "pulsar://other:6650,spare:6650", s.URL)
	require.Equal(t, Credentials{TokenFile: "token"}, s.Credentials)
	require.Empty(t, s.AdminURL)

	s, err = resolve(Settings{}, nil)
	require.NoError(t, err)
	require.Equal(t, Settings{URL: "pulsar://localhost:6650"}, s)
}

func TestTokenIsFoundInEveryForm(t *testing.T) {
	file := write(t, "\ufeffabc.def\r\n")
	for _, c := range []Credentials{
		{Token: "abc.def"},
		{Token: "Bearer abc.def\n"},
		{TokenFile: file},
		{Plugin: "token", Params: "abc.def"},
		{Plugin: "token", Params: "token: abc.def"},
		{Plugin: "token", Params: `{"token":"abc.def"}`},
		{Plugin: "token", Params: "file:" + file},
		{Plugin: "token", Params: "file://" + file},
	} {
		provider, err := Settings{Credentials: c}.provider()
		require.NoError(t, err)
		data, err := provider.GetData()
		require.NoError(t, err)
		require.Equal(t, "abc.def", string(data))
	}
}

func TestACommentAfterAValueIsRefusedAndNeverTakenForIt(t *testing.T) {
	for _, line := range []string{
		"authParams=token:s3cret\t# live", "authParams=token:s3cret\u00a0#live", "listenerName= # none", "tlsCertificateFilePath=#",
	} {
		_, err := resolve(Settings{Config: write(t, conf+line)}, nil)
		require.ErrorContains(t, err, "a line of its own", line)
		require.NotContains(t, err.Error(), "s3cret")
	}
}

func TestAHashThatIsNoCommentIsLeftAlone(t *testing.T) {
	for line, want := range map[string]string{
		"loggerName=shop # not read here":       "token:abc.def",
		`authParams="userId:bob,password:a #b"`: "userId:bob,password:a #b",
		`authParams='{"password":"a #b"}'`:      `{"password":"a #b"}`,
		`authParams={"password":"a #b"}`:        `{"password":"a #b"}`,
		`authParams=userId:bob,password:a#b`:    "userId:bob,password:a#b",
	} {
		s, err := resolve(Settings{Config: write(t, conf+line)}, nil)
		require.NoError(t, err, line)
		require.Equal(t, want, s.Params)
	}
}

func TestBadSettingsNameTheCauseAndNoSecret(t *testing.T) {
	const plain = "brokerServiceUrl=pulsar://broker.example\n"
	for want, flags := range map[string]Settings{
		"has no brokerServiceUrl": {Config: write(t, "useTls=false\n")},
		"remove that word":        {Config: write(t, plain+"export useTls=true")},
		"a line of its own":       {Config: write(t, plain+"authParams=token:s3cret # live")},
		"key stores":              {Config: write(t, plain+"useKeyStoreTls=true")},
		"SNI routing":             {Config: write(t, plain+"proxyServiceUrl=pulsar+ssl://proxy.example")},
		"true or false":           {Config: write(t, plain+"useTls=ture")},
		"without authPlugin":      {Config: write(t, plain+"authParams=token:s3cret")},
		"is not supported: use":   {Config: write(t, plain+"authPlugin=AuthenticationSasl\nauthParams=a:s3cret")},
		"not a JSON object":       {Config: write(t, plain+"authPlugin=oauth2\nauthParams={\"a\":s3cret}")},
		"not a service URL":       {URL: "kafka://broker.example"},
		"cannot hold credentials": {URL: "pulsar://me:s3cret@broker.example"},
		"not an admin URL":        {AdminURL: "broker.example"},
		"is not encrypted":        {TLS: TLS{CA: "ca.pem"}},
		"holds no certificate":    {URL: "pulsar+ssl://broker.example", TLS: TLS{CA: write(t, "s3cret")}},
		"go together":             {URL: "pulsar+ssl://broker.example", TLS: TLS{Cert: "cert.pem"}},
		"only one of":             {Credentials: Credentials{Token: "s3cret", TokenFile: "token"}},
		"reading the token file":  {Credentials: Credentials{TokenFile: "s3cret"}},
		"token is empty":          {Credentials: Credentials{TokenFile: write(t, "\n")}},
		"needs a key file":        {Credentials: Credentials{OAuth2Audience: "urn:pulsar"}},
	} {
		s, err := resolve(flags, nil)
		if err == nil {
			_, _, err = s.Options()
		}
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "s3cret")
	}
}

func TestAdminRequestsCarryTheToken(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(`["` + r.Header.Get("Authorization") + `"]`))
	}))
	defer server.Close()
	_, admin, err := Settings{AdminURL: server.URL + "/", Credentials: Credentials{Token: "abc.def"}}.Options()
	require.NoError(t, err)
	echoed, err := admin.Tenants().List()
	require.NoError(t, err)
	require.Equal(t, []string{"Bearer abc.def"}, echoed)
}
