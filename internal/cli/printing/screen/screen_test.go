package screen_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
)

func TestWrappingFitsAndLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := screen.Screen{Width: rapid.IntRange(40, 120).Draw(t, "width")}
		label := screen.Bad.Text(strings.Join(rapid.SliceOf(rapid.StringMatching(`[a-z世é\x1b\n ]{0,150}`)).Draw(t, "words"), " "))
		lines := s.Tree([]screen.Node{{Children: []screen.Node{{Label: label}}}})
		for _, line := range lines {
			if got := screen.Plain.Text(line.String()).Width(); got > s.Width {
				t.Fatalf("%q takes %d columns", line, got)
			}
		}
		bare := strings.NewReplacer(" ", "", "\n", "", "└─", "")
		if got := s.Render(lines); bare.Replace(got) != bare.Replace(label.String()) || strings.Contains(got, "\x1b") {
			t.Fatalf("got %q from %q", got, label)
		}
	})
}

func TestBarNeverRoundsToAllOrNothing(t *testing.T) {
	for want, bar := range map[string]screen.Line{
		"░░░░░░░░": screen.Bar(0, 0, screen.Good),
		"█░░░░░░░": screen.Bar(1, 1000, screen.Good),
		"███████░": screen.Bar(999, 1000, screen.Good),
		"████████": screen.Bar(5, 4, screen.Good),
	} {
		if bar.String() != want {
			t.Errorf("got %s, want %s", bar, want)
		}
	}
}

func TestTableKeepsNamesWhole(t *testing.T) {
	long := strings.Repeat("n", 36)
	fixed := func(text string) func(string) screen.Line {
		return func(string) screen.Line { return screen.Plain.Text(text) }
	}
	columns := []screen.Column[string]{
		{Title: "NAME", Cell: screen.Plain.Text},
		{Title: "STATE", Cell: fixed("Ready")},
		{Title: "EXTRA", Show: screen.IfFits, Cell: fixed("twelve chars")},
	}
	for _, c := range []struct {
		screen screen.Screen
		want   string
	}{
		{screen.Screen{Width: 40, Height: 24}, long + "\n" + strings.Repeat(" ", 35) + "Ready\n"},
		{screen.Screen{Width: 40}, long + "  Ready\n"},
		{screen.Screen{Width: 40, Height: 24, Wide: true}, long + "  Ready  twelve chars\n"},
	} {
		if got := c.screen.Render(screen.Table(c.screen, columns, []string{long})[1:]); got != c.want {
			t.Errorf("on %+v got\n%swant\n%s", c.screen, got, c.want)
		}
	}
}

func TestLiveFitsTheWindowAndRestoresIt(t *testing.T) {
	var out strings.Builder
	live, s := screen.Live{Out: &out}, screen.Screen{Width: 80, Height: 10}
	for range 2 {
		if err := live.Draw(s, make([]screen.Line, 200), []screen.Line{screen.Plain.Text("footer")}); err != nil {
			t.Fatal(err)
		}
	}
	if err := live.Close(); err != nil {
		t.Fatal(err)
	}
	if got := out.String(); strings.Count(got, "\n") >= s.Height || !strings.Contains(got, "194 more lines") || !strings.HasSuffix(got, "\x1b[?1049l") {
		t.Errorf("got %q", got)
	}
}

func TestACommandStaysOnOneLine(t *testing.T) {
	s := screen.Screen{Width: 50}
	got := s.Render(s.Paragraph(screen.Plain.Text(`Apply a fix, or run kubectl flotilla rollout undo runner/ci. Then see "kubectl flotilla status -A" for the rest.`)))
	if want := `Apply a fix, or run
  kubectl flotilla rollout undo runner/ci. Then
  see "kubectl flotilla status -A" for the rest.
`; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestAMessageFoldsOnlyOnATerminal(t *testing.T) {
	const prose, command = "the rollout has halted at the first of its stages. See:", "kubectl flotilla rollout status runner/ci -n team"
	for s, want := range map[screen.Screen]string{
		{Width: 40}:             prose + " " + command + "\n",
		{Width: 40, Height: 24}: "the rollout has halted at the first of\n  its stages. See:\n  " + command + "\n",
	} {
		if got := s.Render(s.Fold(screen.Plain.Text(prose + " " + command))); got != want {
			t.Errorf("on %+v got\n%swant\n%s", s, got, want)
		}
	}
}
