package screen

import (
	"io"
	"slices"
	"strings"
)

const (
	// The alternate screen keeps the scrollback as it was. With wrapping off, a line is one row.
	enterLive   = "\x1b[?1049h\x1b[?7l"
	leaveLive   = "\x1b[?7h\x1b[?1049l"
	home        = "\x1b[H"
	clearLine   = "\x1b[2K"
	clearScreen = "\x1b[J"
)

// Live redraws a terminal in place.
type Live struct {
	Out   io.Writer
	frame string
}

// Draw shows a footer, and above it as many of the lines as fit.
func (l *Live) Draw(s Screen, lines, footer []Line) error {
	if available := max(1, s.Height-len(footer)-2); len(lines) > available {
		lines = append(slices.Clone(lines[:available-1]), Faint.Textf("… and %d more lines, shown on leaving", len(lines)-available+1))
	}
	rows := strings.TrimSuffix(s.Render(Sections(lines, footer)), "\n")
	frame := home + clearLine + strings.ReplaceAll(rows, "\n", "\n"+clearLine) + "\n" + clearScreen
	previous := l.frame
	l.frame = frame
	switch previous {
	case frame:
		return nil
	case "":
		frame = enterLive + frame
	}
	_, err := io.WriteString(l.Out, frame)
	return err
}

// Close leaves the alternate screen, and restores the terminal.
func (l *Live) Close() error {
	if l.frame == "" {
		return nil
	}
	l.frame = ""
	_, err := io.WriteString(l.Out, leaveLive)
	return err
}
