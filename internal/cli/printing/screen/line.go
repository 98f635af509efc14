package screen

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// Style is a colour or weight. Output must be just as clear without it.
type Style string

// The values are the parameters of the escape sequences.
const (
	Plain Style = ""
	Bold  Style = "1"
	Faint Style = "2"
	Bad   Style = "31"
	Good  Style = "32"
	Busy  Style = "33"
)

type span struct {
	text  string
	style Style
}

// Line is styled text with no line break.
type Line []span

// Text makes a Line, with a space for each character that isn't printable.
func (s Style) Text(text string) Line {
	return Line{{style: s, text: strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)}}
}

// Textf is like Text, with formatting.
func (s Style) Textf(format string, args ...any) Line { return s.Text(fmt.Sprintf(format, args...)) }

// Join puts sep between the parts that aren't empty.
func Join(sep string, parts ...Line) Line {
	var joined Line
	for _, part := range parts {
		if part.Width() == 0 {
			continue
		}
		if len(joined) > 0 {
			joined = append(joined, span{text: sep})
		}
		joined = append(joined, part...)
	}
	return joined
}

// Width counts the columns that l takes.
func (l Line) Width() int {
	total := 0
	for _, s := range l {
		for _, r := range s.text {
			total += columnsOf(r)
		}
	}
	return total
}

func columnsOf(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case unicode.Is(unicode.Mn, r):
		return 0
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return 2
	default:
		return 1
	}
}

// Pad fills l with spaces, up to a width.
func (l Line) Pad(to int) Line { return slices.Concat(l, spaces(to-l.Width())) }

func spaces(n int) Line { return Line{{text: strings.Repeat(" ", max(0, n))}} }

// String is the text without its styles.
func (l Line) String() string { return l.render(false) }

func (l Line) render(color bool) string {
	var b strings.Builder
	for _, s := range l {
		if color && s.style != Plain && s.text != "" {
			b.WriteString("\x1b[" + string(s.style) + "m" + s.text + "\x1b[0m")
		} else {
			b.WriteString(s.text)
		}
	}
	return strings.TrimRight(b.String(), " ")
}

// Bar shows part of a whole. Rounding never makes it look full or empty.
func Bar(part, whole int64, style Style) Line {
	return Gauge(8, part, whole, style)
}

// Gauge is a Bar of any number of cells.
func Gauge(cells int, part, whole int64, style Style) Line {
	filled := 0
	switch {
	case part <= 0:
	case part >= whole:
		filled = cells
	default:
		filled = max(1, int(part*int64(cells)/whole))
	}
	return slices.Concat(style.Text(strings.Repeat("█", filled)), Faint.Text(strings.Repeat("░", cells-filled)))
}
