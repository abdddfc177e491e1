// Package typed tidies text that a person has typed or pasted.
package typed

import (
	"strconv"
	"strings"
	"unicode"
)

// Trim removes the spaces, invisible characters and quotes around text.
func Trim(text string) string {
	text = strings.TrimFunc(text, blank)
	for _, quotes := range [][2]string{{`"`, `"`}, {"'", "'"}, {"`", "`"}, {"“", "”"}, {"‘", "’"}} {
		if inner, ok := Between(text, quotes[0], quotes[1]); ok {
			return strings.TrimFunc(inner, blank)
		}
	}
	return text
}

// Between returns what stands between a prefix and a suffix, if text has both.
func Between(text, prefix, suffix string) (string, bool) {
	rest, ok := strings.CutPrefix(text, prefix)
	if !ok {
		return "", false
	}
	return strings.CutSuffix(rest, suffix)
}

var dashes = strings.NewReplacer("−", "-", "–", "-", "‑", "-")

// Fold gives text in lower case, with single plain spaces and plain minus signs.
func Fold(text string) string {
	return dashes.Replace(strings.ToLower(strings.Join(strings.FieldsFunc(text, blank), " ")))
}

// CutWord removes a first word, in any letter case, and the spaces after it.
func CutWord(text, word string) (rest string, ok bool) {
	if len(text) < len(word) || !strings.EqualFold(text[:len(word)], word) {
		return text, false
	}
	rest = text[len(word):]
	if rest != "" && unicode.IsLetter(rune(rest[0])) && rest[0] <= unicode.MaxASCII {
		return text, false
	}
	return strings.TrimLeftFunc(rest, blank), true
}

// Quote makes text safe and short enough for an error message.
func Quote(text string) string {
	const most = 80
	if len(text) > most {
		return strconv.Quote(strings.ToValidUTF8(text[:most], "")) + "..."
	}
	return strconv.Quote(text)
}

// blank takes in byte order marks and zero-width spaces.
func blank(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }
