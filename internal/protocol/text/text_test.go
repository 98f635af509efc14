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
