package layout

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Accept is Parse for a name that need not have been typed: it may be one that the API has given out,
// or one from a stored form. A broker allows any character within a namespace, so a full name may too.
func Accept(text string) (Name, error) {
	name, err := Parse(text)
	if err == nil || !strings.HasPrefix(text, persistent) || !utf8.ValidString(text) {
		return name, err
	}
	name = Of(text)
	local := name.Local()
	plain := strings.TrimSuffix(text, local) + strings.Map(toPlain, local)
	if _, stillWrong := Parse(plain); stillWrong != nil {
		return Name{}, err
	}
	return name, nil
}

func toPlain(r rune) rune {
	if unicode.IsControl(r) || unicode.IsSpace(r) {
		return '_'
	}
	return r
}
