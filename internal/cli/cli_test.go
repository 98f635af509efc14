package cli_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
	"github.com/flotilla-fleet/flotilla/test/fleet/loopback"
)

func TestMistakesSayWhatToDo(t *testing.T) {
	for line, phrase := range map[string]string{
		"stauts":                                "status",
		"help stauts":                           "Did you mean this? status",
		"status --wach":                         "unknown flag",
		"status -o table":                       "wide, json, yaml",
		"status pod/x":                          "runner",
		"status runner/":                        "runner/ci",
		"status team/runner/ci":                 "runner/ci -n team",
		"status cluster/eu-1":                   "clusters eu-1",
		"status ci -l a=b":                      "not both",
		"status -l a=(":                         "region=eu",
		"status -n Team":                        "lower-case",
		"status -w --check":                     "kubectl wait",
		"join":                                  "the cluster's name",
		"join eu-1":                             "--spoke-context",
		"join EU --spoke-context hub":           "lower-case",
		"join eu-1 --hub-url 127.0.0.1":         "https://HOST",
		"join eu-1 --hub-ca cli_test.go":        "--hub-ca",
		"join eu-1 --allow-namespaces kube-dns": "kube-*",
		"join eu-1 --namespace-labels mesh":     "key=value",
		"invite EU":                             "lower-case",
		"leave":                                 "the cluster's name",
		"orphans --workload pod/x":              "runner",
		"orphans --workload= --delete":          "--workload is empty",
		"orphans --namespace= --delete":         "--namespace is empty",
		"join eu-1 --push --image x":            "no meaning with --push",
		"join eu-1 --privileged-namespaces a=(": "--privileged-namespaces",
		"uninstall eu-1":                        "eu-1",
		"install --timeout 0":                   "more than 0",
		"completion csh":                        "csh",
	} {
		run(t, line).wants(2, "error:", phrase, "--help")
	}
}

func TestFailuresSayWhatToDo(t *testing.T) {
	closed, err := loopback.Reserve()
	must(t, err)
	defer closed.Close()

	run(t, "clusters --server https://"+closed.Address()).wants(1, "connection refused", "Check that the cluster is up")
	run(t, "clusters --context nope").wants(1, "nope", "get-contexts")
	run(t, "join eu-1 --spoke-context nope").wants(1, "for the spoke", "get-contexts")
	run(t, "install --as nobody").wants(1, "forbidden", "administrator")
	run(t, "version --client --context nope").wants(0, "Plugin:")
}

func TestEveryHelpHasExamplesAndFits(t *testing.T) {
	root := run(t, "--help").wants(0, "Examples:")
	root.fits(56)
	if run(t, "help rollout undo").wants(0).out != run(t, "rollout undo --help").out {
		t.Error("help and --help differ")
	}
	commands := regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`).FindAllStringSubmatch(root.out, -1)
	if len(commands) < 6 {
		t.Fatalf("found only %q", commands)
	}
	manual, err := os.ReadFile("../../docs/plugin.md")
	must(t, err)
	for _, command := range commands {
		run(t, command[1]+" --help").wants(0, "Examples:", "kubectl flotilla "+command[1]).fits(80)
		if !strings.Contains(string(manual), "| `"+command[1]) {
			t.Errorf("docs/plugin.md doesn't list %s", command[1])
		}
	}
}

func TestCompletion(t *testing.T) {
	createRunner(t, "team", "ci", statusOf("Ready", ""))
	createRemoteCluster(t, "eu-1", v1alpha1.ReasonHeartbeat)
	createRemoteCluster(t, "us-1", v1alpha1.ReasonHeartbeat)
	for _, c := range []struct{ line, typed, want string }{
		{"status -n team", "", "runner/ci"},
		{"status -A", "runners/", "runners/ci"},
		{"status -n team runner", "", "ci"},
		{"status", "", ""},
		{"status -n", "te", "team"},
		{"help rollout", "un", "undo"},
		{"status -o", "j", "json"},
		{"clusters eu-1", "", "us-1"},
		{"join", "e", "eu-1"},
		{"join x --spoke-context", "", "hub"},
		{"clusters --context nope", "", ""},
	} {
		got, _, _ := strings.Cut(run(t, "__complete "+c.line, c.typed).out, ":")
		if collapseSpace(got) != c.want {
			t.Errorf("%s %s completes to %q, want %q", c.line, c.typed, got, c.want)
		}
	}
	for _, shell := range []string{"kubectl", "bash", "zsh", "fish", "powershell"} {
		run(t, "completion "+shell).wants(0, "kubectl-flotilla", "__complete")
	}
}

func TestInstallAndJoin(t *testing.T) {
	run(t, "install").wants(0, hubImage, "The hub is running", "kubectl flotilla join")

	// The test stands in for the hub's controller, and the hub's cluster is also the spoke.
	create(t, &corev1.ServiceAccount{ObjectMeta: objectMeta(names.ClusterNamespace("local"), names.Agent)})
	local := createRemoteCluster(t, "local", v1alpha1.ReasonNeverJoined)
	run(t, "join local --spoke-context hub --labels tier=dev --wait=false").wants(0, "with image "+hubImage, "loopback")
	must(t, setPods(t.Context(), names.AgentNamespace, names.Agent, 1))
	must(t, patchStatus(t.Context(), local, v1alpha1.RemoteClusterStatus{ObservedGeneration: 1, Conditions: readyCondition(v1alpha1.ReasonHeartbeat, "")}))
	run(t, "join local --spoke-kubeconfig "+hub.Kubeconfig).wants(0, "local is Ready")
	run(t, "clusters -l tier=dev").wants(0, "local")

	must(t, setPods(t.Context(), names.AgentNamespace, names.Agent, 0))
	run(t, "join local --spoke-context hub --timeout 5s").wants(3, "flotilla-agent has no ready pod")
}

func TestUninstallInTheWrongClusterSaysSo(t *testing.T) {
	other, err := controlplane.StartAPIServer(t.Context(), controlplane.Options{Name: "other"})
	must(t, err)
	t.Cleanup(func() { must(t, other.Stop()) })
	for _, line := range []string{"uninstall", "uninstall --agent"} {
		run(t, line, "--kubeconfig", other.Kubeconfig).wants(0, "or was never at "+other.Config.Host, "--context").lacks("Stopping", "Removing")
	}
}
