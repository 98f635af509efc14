package screen_test

import (
	"os"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
)

func TestColorOnlyOnATerminal(t *testing.T) {
	// Opening this makes a new pseudo-terminal.
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Skipf("this machine has no pseudo-terminals: %v", err)
	}
	defer terminal.Close()
	for _, c := range []struct {
		term, noColor string
		want          bool
	}{{"xterm", "", true}, {"xterm", "1", false}, {"dumb", "", false}} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColor)
		if got := strings.Contains(screen.Of(terminal).Render([]screen.Line{screen.Bad.Text("x")}), "\x1b"); got != c.want {
			t.Errorf("with %+v, colour is %t", c, got)
		}
		if screen.Of(&strings.Builder{}).Color {
			t.Error("colour off a terminal")
		}
	}
}
