// Package screen lays out text for a terminal of some width: tables, trees, bars and paragraphs.
// It replaces control characters in its input, so the only escape sequences that it writes are its own.
package screen

import (
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/term"
)

const (
	defaultWidth = 80
	minWidth     = 40
)

// Screen describes where text goes.
type Screen struct {
	Width int
	// Height is 0 except on a terminal that can be redrawn.
	Height int
	Color  bool
	// Wide asks for every row and column, whatever the width.
	Wide bool
}

// Of returns the current properties of out. If out isn't a terminal, the width is $COLUMNS or 80.
func Of(out io.Writer) Screen {
	s := Screen{Width: defaultWidth}
	if columns, err := strconv.Atoi(os.Getenv("COLUMNS")); err == nil && columns > 0 {
		s.Width = columns
	}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && supportsEscapes() {
		s.Color = os.Getenv("NO_COLOR") == ""
		if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			s.Width, s.Height = width, height
		}
	}
	s.Width = max(s.Width, minWidth)
	return s
}

func supportsEscapes() bool {
	// The old Windows console prints escape sequences literally.
	return os.Getenv("TERM") != "dumb" && (runtime.GOOS != "windows" || os.Getenv("WT_SESSION") != "")
}

// Terminal reports whether what is written can be redrawn.
func (s Screen) Terminal() bool { return s.Height > 0 }

// Render ends each line with a newline.
func (s Screen) Render(lines []Line) string {
	var b strings.Builder
	for _, line := range lines {
		b.WriteString(line.render(s.Color) + "\n")
	}
	return b.String()
}

// Sections joins the sections that aren't empty, with a blank line between them.
func Sections(sections ...[]Line) []Line {
	var lines []Line
	for _, section := range sections {
		if len(lines) > 0 && len(section) > 0 {
			lines = append(lines, nil)
		}
		lines = append(lines, section...)
	}
	return lines
}
