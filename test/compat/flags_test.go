package compat

import "testing"

func TestCompareCommands(t *testing.T) {
	// The first three are in pflag's layout, and the others in that of package flag.
	const help = `  -o, --output format      One of json and yaml
      --timeout duration   How long to wait, unless given
                           --wait=false (default
                           3m0s)
      --push               Install no agent
  -health-address string
    	Address that serves /healthz. (default ":8081")
  -ocm
    	Import clusters.
`
	for _, c := range []struct{ name, from, to, want string }{
		{"a new flag", "  -ocm\n", "  -new int\n  -ocm\n", ""},
		{"a new shorthand", "      --push", "  -p, --push", ""},
		{"other words", "--wait=false", "--no-wait", ""},
		{"other line breaks", "(default\n                           3m0s)", "(default 3m0s)", ""},

		{"flag renamed", "--push", "--pull", "join --push: removed"},
		{"a program's flag renamed", "-ocm", "-import", "join --ocm: removed"},
		{"shorthand removed", "-o, ", "    ", "join --output: shorthand changed from o to none"},
		{"shorthand changed", "-o, ", "-f, ", "join --output: shorthand changed from o to f"},
		{"a boolean takes a value", "--push     ", "--push mode", "join --push: argument changed from none to mode"},
		{"type", "duration", "int", "join --timeout: argument changed from duration to int"},
		{"default", "3m0s", "1m0s", "join --timeout: default changed from 3m0s to 1m0s"},
		{"a program's default", ":8081", ":9091", `join --health-address: default changed from ":8081" to ":9091"`},
		{"a boolean's default", "clusters.", "clusters. (default true)", "join --ocm: default changed from none to true"},
	} {
		t.Run(c.name, func(t *testing.T) {
			wantChanges(t, CompareCommands(Commands{"join": parseFlags(help)}, Commands{"join": parseFlags(edit(t, help, c.from, c.to))}), c.want)
		})
	}
	t.Run("one command added and one removed", func(t *testing.T) {
		wantChanges(t, CompareCommands(Commands{"rollout undo": nil}, Commands{"rollout revert": nil}), "rollout undo: removed")
	})
}
