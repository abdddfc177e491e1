package render

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// steers reports whether a terminal would act on r rather than show it.
func steers(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029'
}

// Escape makes text safe to show on a terminal. The control characters in keep stay.
func Escape(text, keep string) string { return string(appendEscaped(nil, []byte(text), keep)) }

func appendEscaped(out, text []byte, keep string) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == utf8.RuneError && size == 1:
			out = fmt.Appendf(out, `\x%02x`, text[0])
		case !steers(r) || strings.ContainsRune(keep, r):
			out = append(out, text[:size]...)
		case r == '\n':
			out = append(out, `\n`...)
		case r == '\r':
			out = append(out, `\r`...)
		case r < utf8.RuneSelf:
			out = fmt.Appendf(out, `\x%02x`, r)
		default:
			out = fmt.Appendf(out, `\u%04x`, r)
		}
		text = text[size:]
	}
	return out
}

// AppendSafeJSON escapes what encoding/json leaves for a terminal to act on. The
// value stays the same, because those characters occur only inside strings.
func AppendSafeJSON(out, encoded []byte) []byte {
	start := 0
	for i := 0; i < len(encoded); i++ {
		if encoded[i] < 0x7f {
			continue
		}
		r, size := utf8.DecodeRune(encoded[i:])
		if steers(r) || r == utf8.RuneError && size == 1 {
			out = fmt.Appendf(append(out, encoded[start:i]...), `\u%04x`, r)
			start = i + size
		}
		i += size - 1
	}
	return append(out, encoded[start:]...)
}
