package text

import "testing"

func TestLine(t *testing.T) {
	for _, tc := range []struct {
		in    string
		limit int
		want  string
	}{
		{"plain", 10, "plain"},
		{"two\n\tlines ", 20, "two lines"},
		{"\x1b[2Jclear\u202eflip", 20, "[2Jclear flip"},
		{"bad\xffbyte", 20, "bad?byte"},
		{"abcdefghijk", 10, "abcdefg…"},
		{"ééééééé", 10, "ééé…"},
	} {
		if got := Line(tc.in, tc.limit); got != tc.want {
			t.Errorf("Line(%q, %d) = %q, want %q", tc.in, tc.limit, got, tc.want)
		}
	}
}

func TestList(t *testing.T) {
	if got, want := List([]string{"a", "b", "c", "d", "e"}), "a, b, c and 2 more"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestVisibleKeepsEverythingAsText(t *testing.T) {
	for line, want := range map[string]string{
		"  two  spaces\tand a tab, é 世 \U0001F469\u200d\U0001F4BB": "  two  spaces\tand a tab, é 世 \U0001F469\u200d\U0001F4BB",
		"\x1b[2J\x1b]0;title\a\r\x7f\x00":                          `\x1b[2J\x1b]0;title\x07\x0d\x7f\x00`,
		"\u009b1m \u202eevil \x9b\xff \ufffd":                      `\u009b1m \u202eevil \x9b\xff ` + "\ufffd",
	} {
		if got := Visible([]byte(line)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
