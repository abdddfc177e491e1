package checkpoint_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

const topic = "persistent://public/default/orders"

var view = checkpoint.View{Name: "orders-index", Topics: []string{topic}, Definition: "3"}

func goldenRecord() checkpoint.Record {
	return checkpoint.Record{
		View: view,
		Set: position.Set(mark.NewSet(mark.Progress{
			Partition: layout.Of(topic), Through: mark.NewID(12, 345, 7, 0), Head: mark.NewID(12, 350, 0, 0),
			Published: 1772632800000, Fingerprint: 0x5ca1ab1e,
		})),
		Tokens:  checkpoint.Tokens{topic: "7QH2XKM4RZ5VNB3TJW6YCDPLFA"},
		Library: "v0.1.0",
		Writer:  "indexer-0:4711",
		Time:    time.Date(2026, 3, 4, 14, 0, 1, 0, time.UTC),
	}
}

// golden is never regenerated: files like it are on users' disks.
func golden(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/format1.json")
	require.NoError(t, err)
	return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
}

func TestStoredFormatIsTheGoldenFile(t *testing.T) {
	data, err := goldenRecord().Encode()
	require.NoError(t, err)
	require.Equal(t, string(golden(t)), string(data))
	r, err := checkpoint.Decode(golden(t))
	require.NoError(t, err)
	require.Equal(t, goldenRecord(), r)
}

func goldenWithReading(t *testing.T) []byte {
	data, err := os.ReadFile("testdata/format1-reading.json")
	require.NoError(t, err)
	return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
}

func TestReadingIsStoredInTheSameFormat(t *testing.T) {
	want := goldenRecord()
	want.Reading = &checkpoint.Reading{Holds: true}
	data, err := want.Encode()
	require.NoError(t, err)
	require.Equal(t, string(goldenWithReading(t)), string(data))
	r, err := checkpoint.Decode(goldenWithReading(t))
	require.NoError(t, err)
	require.Equal(t, want, r)
	require.NoError(t, goldenRecord().Check(want.View))
}

func TestAnotherEncodingIsNamedAsTheCause(t *testing.T) {
	data, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+string(golden(t)))))
	require.NoError(t, err)
	_, err = checkpoint.Decode(data)
	require.ErrorIs(t, err, checkpoint.ErrDamaged)
	require.ErrorContains(t, err, "not UTF-8")
}

func TestDocsShowTheGoldenFile(t *testing.T) {
	docs, err := os.ReadFile("../docs/formats.md")
	require.NoError(t, err)
	require.Contains(t, strings.ReplaceAll(string(docs), "\r\n", "\n"), string(goldenWithReading(t)))
}

func TestReformattingDoesNoHarm(t *testing.T) {
	text := string(golden(t))
	var generic map[string]any
	require.NoError(t, json.Unmarshal(golden(t), &generic))
	sorted, err := json.Marshal(generic)
	require.NoError(t, err)
	for _, variant := range []string{
		string(sorted),
		strings.ReplaceAll(text, "/", `\/`),
		"\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		strings.ReplaceAll(text, "  ", "\t") + "\n\n",
		strings.ReplaceAll(text, "\n", ""),
	} {
		r, err := checkpoint.Decode([]byte(variant))
		require.NoError(t, err)
		require.Equal(t, goldenRecord(), r)
	}
}

func TestEveryTruncationIsDamage(t *testing.T) {
	data := bytes.TrimSpace(golden(t))
	for n := range data {
		_, err := checkpoint.Decode(data[:n])
		require.ErrorIs(t, err, checkpoint.ErrDamaged, "first %d bytes", n)
	}
}

func TestNoFlippedBitChangesTheRecordUnnoticed(t *testing.T) {
	data := golden(t)
	for bit := range 8 * len(data) {
		data[bit/8] ^= 1 << (bit % 8)
		if r, err := checkpoint.Decode(data); err == nil {
			require.Equal(t, goldenRecord(), r)
		} else if !errors.Is(err, checkpoint.ErrNewerFormat) {
			require.ErrorIs(t, err, checkpoint.ErrDamaged)
		}
		data[bit/8] ^= 1 << (bit % 8)
	}
}

func TestForeignContentIsNamedForWhatItIs(t *testing.T) {
	sealed := func(body string) string {
		return fmt.Sprintf(`{"format":1,"checksum":"crc32:%08x","checkpoint":%s}`, crc32.ChecksumIEEE([]byte(body)), body)
	}
	for text, want := range map[string]error{
		`{"format":2}`:                                             checkpoint.ErrNewerFormat,
		`{"checksum":{"sha256":""},"format":2}`:                    checkpoint.ErrNewerFormat,
		sealed(`{"name":"a","topics":["b"],"set":{"version":99}}`): checkpoint.ErrNewerFormat,
		sealed(`null`):                                             checkpoint.ErrDamaged,
		`{}`:                                                       checkpoint.ErrDamaged,
		`null`:                                                     checkpoint.ErrDamaged,
		"12:345:0:7\n":                                             checkpoint.ErrDamaged,
		string(golden(t)) + "{}":                                   checkpoint.ErrDamaged,
		strings.Repeat("\x00", 9):                                  checkpoint.ErrDamaged,
	} {
		_, err := checkpoint.Decode([]byte(text))
		require.ErrorIs(t, err, want, text)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(golden(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := checkpoint.Decode(data)
		if err != nil {
			require.True(t, errors.Is(err, checkpoint.ErrDamaged) || errors.Is(err, checkpoint.ErrNewerFormat), err)
			return
		}
		require.NoError(t, r.Check(r.View))
	})
}
