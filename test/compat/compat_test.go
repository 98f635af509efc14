package compat

import (
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	allowed := exception{release: "r1", area: AreaGo, change: "A: removed", reason: "Nobody could call it."}
	for _, c := range []struct {
		name    string
		allowed []exception
		changes []string
		want    string
	}{
		{"no change", nil, nil, ""},
		{"an allowed change", []exception{allowed}, []string{"A: removed"}, ""},
		{"another change beside it", []exception{allowed}, []string{"A: removed", "B: removed"}, "Go API of r1:\n  B: removed\nUndo"},
		{"an exception that is out of date", []exception{allowed}, nil, "matches no change"},
		{"an exception without a reason", []exception{{"r1", AreaGo, "A: removed", ""}}, []string{"A: removed"}, "gives no reason"},
		{"another release's exception", []exception{{"r2", AreaGo, "A: removed", "-"}}, []string{"A: removed"}, "A: removed"},
		{"another area's exception", []exception{{"r1", AreaCRDs, "A: removed", "-"}}, []string{"A: removed"}, "A: removed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			err := checkAgainst(c.allowed, "r1", AreaGo, c.changes)
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

// edit replaces the only occurrence of from.
func edit(t *testing.T, text, from, to string) string {
	t.Helper()
	if n := strings.Count(text, from); n != 1 {
		t.Fatalf("%q occurs %d times", from, n)
	}
	return strings.Replace(text, from, to, 1)
}

// wantChanges takes one change to a line. An empty want means that the edit is compatible.
func wantChanges(t *testing.T, got []string, want string) {
	t.Helper()
	wantEqual(t, strings.Join(got, "\n"), want)
}
