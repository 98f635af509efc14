// Package text makes messages from other systems fit for a status, an event or a terminal.
package text

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const ellipsis = "…"

// Line returns s as one line of printable characters, at most limit bytes long.
func Line(s string, limit int) string {
	if s = printable(s); len(s) <= limit {
		return s
	}
	end := max(0, limit-len(ellipsis))
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + ellipsis
}

// Tail is like Line, and keeps the end.
func Tail(s string, limit int) string {
	if s = printable(s); len(s) <= limit {
		return s
	}
	start := len(s) - max(0, limit-len(ellipsis))
	for start < len(s) && !utf8.RuneStart(s[start]) {
		start++
	}
	return ellipsis + s[start:]
}

func printable(s string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(s, "?"), func(r rune) bool {
		return r == ' ' || !unicode.IsPrint(r)
	}), " ")
}

// Visible returns a line of a log with all its content. Whatever a terminal would obey, except a tab, is written as an escape.
func Visible(line []byte) string {
	var b strings.Builder
	for len(line) > 0 {
		r, size := utf8.DecodeRune(line)
		switch {
		case r == '\t':
			b.WriteByte('\t')
		case size == 1 && (r == utf8.RuneError || unicode.IsControl(r)):
			fmt.Fprintf(&b, `\x%02x`, line[0])
		case unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteRune(r)
		}
		line = line[size:]
	}
	return b.String()
}

// rawControls are those that JSON allows unescaped. A terminal obeys them, and YAML's parser refuses them.
var rawControls = regexp.MustCompile(`[\x{7f}-\x{9f}\x{fffe}\x{ffff}]`)

// EscapeControls returns the same JSON value, with no control character left raw in its strings.
func EscapeControls(json []byte) []byte {
	return rawControls.ReplaceAllFunc(json, func(control []byte) []byte { return fmt.Appendf(nil, `\u%04x`, bytes.Runes(control)[0]) })
}

// List names the first few items and counts the rest: "a, b, c and 4 more".
func List(items []string) string {
	const shown = 3
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}

// Count gives a number with its noun: "1 replica", "2 replicas".
func Count[N int | int32 | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
