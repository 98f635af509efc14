package ui

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/loopback"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

const ciPage = "workload?kind=Runner&namespace=team&name=ci"

// runner is a manifest. more is further fields of the spec, each followed by a comma.
func runner(name, image string, replicas int, more string) string {
	return fmt.Sprintf("---\n{apiVersion: flotilla.dev/v1alpha1, kind: Runner, metadata: {name: %s}, spec: {%s image: %q, replicas: %d}}\n", name, more, image, replicas)
}

const stages = "rollout: {progressDeadlineSeconds: %d, stages: [{name: canary, clusterNames: [eu-2]}, {name: eu, clusterNames: [eu-1]}]},"

// The steps share one fleet. Each but the first needs only what the first creates, so -run can pick "Page/(first|NAME)".
func TestPage(t *testing.T) {
	b := newBrowser(t)
	f, err := fleet.Start(t.Context(), fleet.Options{Progress: os.Stderr})
	must(t, err)
	t.Cleanup(func() { must(t, f.Stop()) })
	for _, step := range []struct {
		name string
		run  func(*testEnv)
	}{
		{"the first workloads appear", firstWorkloadsAppear},
		{"the grid is searched and grouped by keyboard", gridByKeyboard},
		{"a failing rollout is followed and undone", failingRollout},
		{"a drain is followed", drain},
		{"markup and escapes stay text", markupStaysText},
		{"a tenant sees its own namespace", tenant},
		{"another host or no token gets nothing", strangers},
		{"a lost link greys the page", lostLink},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(newEnv(t, f, b)) }) {
			return
		}
	}
}

func firstWorkloadsAppear(e *testEnv) {
	e.open(e.serveAsAdmin())
	e.sees("main", "No workloads to show", "Clusters reporting 3 of 3", "Add a workload")
	e.screenshot(e.T.T, "no-workloads")

	e.kubectl("create", "namespace", "team")
	e.kubectl("create", "namespace", "shop")
	e.apply("team", runner("ci", "example.com/runner:1", 6, fmt.Sprintf(stages, 600)))
	e.apply("shop", runner("checkout", "example.com/checkout:1", 9, "")+runner("search", "example.com/search:1", 2, "placement: {clusterSelector: {matchLabels: {region: eu}}},"))
	e.sees("#summary", "Every workload is ready", "Replicas ready 17 of 17")
	e.sees("#grid", "eu-1 eu-2 us-1", "runner/ci in team Ready 6/6 2/2 Ready 2/2 Ready 2/2 Ready")
	e.notReloaded()
	e.screenshot(e.T.T, "healthy")
}

func gridByKeyboard(e *testEnv) {
	e.open(e.serveAsAdmin())
	e.follow(`nav a[href="workloads"]`)
	// chromedp.KeyEvent would type the character even if the page prevents that.
	_, err := chromedp.Call(e.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	e.Must(err, e.run(chromedp.KeyEvent("shop")))
	// An update must keep the focus, and what is typed.
	e.kubectl("scale", "runner/checkout", "-n", "shop", "--replicas=12")
	e.sees("#grid", "12/12")
	e.Must(e.is(`document.activeElement.value === "shop"`))
	e.tabTo("[name=cluster-label]")
	e.Must(e.run(chromedp.KeyEvent("region")))
	e.follow("#filters button")
	e.sees("#grid", "region: eu region: us", "runner/checkout")
	e.lacks("#grid", "runner/ci")
	e.screenshot(e.T.T, "grouped")
}

func failingRollout(e *testEnv) {
	base := e.serveAsAdmin()
	e.open(base + ciPage)
	e.sees("#rollout", "Complete")
	e.sees("#pods", "Running")
	e.apply("team", runner("ci", "example.com/crashing:2", 6, fmt.Sprintf(stages, 600)))
	e.sees("#rollout", "Stage canary Progressing", "eu-2 Failing", "eu-1 Waiting")
	e.sees("#shares", "CrashLoopBackOff")
	e.apply("team", runner("ci", "example.com/crashing:2", 6, fmt.Sprintf(stages, 1)))
	e.sees("#rollout", "Stage canary Halted")
	e.sees("#pods", "CrashLoopBackOff", "Previous log")
	e.notReloaded()
	e.screenshot(e.T.T, "workload")
	e.follow(`#pods a[href*="show=previous"]`)
	e.sees("#log", "fatal: simulated crash")

	e.open(base)
	e.sees("main", "1 workload needs attention", "RolloutHalted runner/ci in team", "CrashLoopBackOff")
	e.screenshot(e.T.T, "failing")
	_, err := chromedp.CallBrowser(e.ctx, cdpbrowser.SetPermission, cdpbrowser.SetPermissionParams{
		Permission: &cdpbrowser.PermissionDescriptor{Name: "clipboard-read"}, Setting: cdpbrowser.PermissionSettingGranted,
	})
	e.Must(err)
	e.tabTo("#problems [data-copy]")
	e.Must(e.run(chromedp.KeyEvent(kb.Enter)))
	e.sees("#announcer", "Copied")
	copied, err := evaluate[string](e.browser, "navigator.clipboard.readText()")
	e.Must(err, check.Contains(copied, "kubectl flotilla rollout undo runner/ci -n team --to-revision ", " --context=hub"))
	// The later steps need the usual deadline.
	e.apply("team", runner("ci", "example.com/crashing:2", 6, fmt.Sprintf(stages, 600)))
	e.kubectl(strings.Fields(copied)[1:]...)
	e.sees("h1", "Every workload is ready")
	e.notReloaded()
}

func drain(e *testEnv) {
	base := e.serveAsAdmin()
	e.open(base + "cluster?name=us-1")
	e.sees("#room", "CPU", "free of 96 cores")
	e.sees("#shares", "runner/ci")
	// The replacements stay unready, so the move lasts until the test has seen it.
	for _, spoke := range []string{"eu-1", "eu-2"} {
		e.Must(e.fleet.Spoke(spoke).Gate.Hold(e.Context(), "team"))
	}
	e.kubectl("flotilla", "drain", "us-1", "--wait=false")
	e.sees("#drain", "runner/ci in team Moving 2")
	e.sees("#commands", "kubectl flotilla uncordon us-1")
	e.notReloaded()
	e.screenshot(e.T.T, "cluster")

	e.open(base + ciPage)
	e.sees("#moves", "Off us-1 2 replicas still to move")
	e.sees("#rollout", "Revision")
	e.lacks("#rollout", "Stage")
	e.screenshot(e.T.T, "moving")
	e.follow("#moves a")
	e.sees("#drain", "runner/ci")
	for _, spoke := range []string{"eu-1", "eu-2"} {
		e.Must(e.fleet.Spoke(spoke).Gate.Open(e.Context(), "team"))
	}
	e.sees("#drain", "No workload is left")
	e.notReloaded()
	e.kubectl("flotilla", "uncordon", "us-1")
}

// The API server refuses markup in a label, so the server's own tests cover labels.
func markupStaysText(e *testEnv) {
	const markup = "<img/src=x/onerror=alert(1)>"
	onlyText := `document.querySelector("main img, main script") === null`
	base := e.serveAsAdmin()
	e.open(base)
	// The simulated kubelet quotes the image in the pod's message.
	e.apply("shop", runner("odd", "missing"+markup, 1, "placement: {clusterNames: [eu-1]},"))
	e.sees("#problems", markup)
	e.Must(e.is(onlyText))
	e.follow(`#problems a[href*="name=odd"]`)
	e.sees("#pods", markup)
	e.Must(e.is(onlyText))
	e.kubectl("delete", "runner/odd", "-n", "shop")
	e.sees("h1", "There is no workload shop/runner/odd")

	e.kubectl("create", "namespace", "logs")
	// A log's page that is opened before its workload exists reads the log once it does.
	e.open(base + "logs?kind=Runner&namespace=logs&name=talker&on=eu-1&pod=absent")
	e.sees("h1", "There is no such pod")
	e.apply("logs", runner("talker", "example.com/runner:1", 1, "placement: {clusterNames: [eu-1]},"))
	e.sees("#log", "PodNotFound")
	e.kubectl("wait", "runner/talker", "-n", "logs", "--for=condition=Ready", "--timeout=1m")
	spoke := e.fleet.Spoke("eu-1")
	var pods corev1.PodList
	e.Must(spoke.Client.List(e.Context(), &pods, client.InNamespace("logs")))
	pod := &pods.Items[0]
	spoke.PodLogs.Write(pod, "</pre><script>alert(1)</script>", "\x1b[31mred\x1b]0;title\a")
	e.open(base + "logs?kind=Runner&namespace=logs&name=talker&on=eu-1&show=follow&pod=" + pod.Name)
	e.sees("#log", "</pre><script>alert(1)</script>", `\x1b[31mred\x1b]0;title`)
	spoke.PodLogs.Write(pod, markup)
	e.sees("#log", markup)
	e.Must(e.is(onlyText), e.is(`document.querySelectorAll("#log time").length === 3`))
	e.screenshot(e.T.T, "log")
}

func tenant(e *testEnv) {
	e.kubectl("create", "serviceaccount", "viewer", "-n", "team")
	e.kubectl("create", "rolebinding", "viewer", "-n", "team", "--clusterrole=view", "--serviceaccount=team:viewer")
	config, err := e.fleet.Hub.ServiceAccountConfig(e.Context(), "team", "viewer")
	e.Must(err)
	e.Eventually("the binding holds", func() error {
		_, err := e.fleet.Kubectl(e.Context(), "", "auth", "can-i", "list", "runners", "-n", "team", "--as=system:serviceaccount:team:viewer")
		return err
	})
	e.apply("team", runner("broken", "example.com/missing:1", 1, "placement: {clusterNames: [eu-1]},"))
	base, _ := e.serveAs(rest.AnonymousClientConfig(config), "team", "--token", config.BearerToken)
	e.open(base)
	e.sees("body", "Namespace team", "runner/ci")
	e.sees("#problems", "runner/broken", "ImagePullBackOff")
	e.lacks("body", "checkout")
	e.screenshot(e.T.T, "tenant")
	e.follow(`#problems a`)
	e.sees("#pods", "needs the edit role in namespace team", "broken-", "ImagePullBackOff")
	e.Must(e.is(`document.querySelector("#pods a") === null`))
	e.sees("#commands", "--context=hub")
	e.lacks("#commands", config.BearerToken)
	e.screenshot(e.T.T, "tenant-workload")

	e.open(base + "cluster?name=eu-1")
	e.sees("#shares", "runner/ci")
	e.lacks("body", "checkout")
	e.open(base + "workload?kind=Runner&namespace=shop&name=checkout")
	e.sees("h1", "There is no workload")
	e.kubectl("delete", "runner/broken", "-n", "team")

	base, _ = e.serveAs(e.fleet.Hub.Config, "", "-n", "shop")
	e.open(base)
	e.sees("body", "Namespace shop", "runner/checkout")
	e.lacks("body", "runner/ci")
}

func strangers(e *testEnv) {
	base, other := e.serveAsAdmin(), e.serveAsAdmin()
	parsed, err := url.Parse(base)
	e.Must(err)
	otherParsed, err := url.Parse(other)
	e.Must(err, check.Equal(parsed.Hostname(), "127.0.0.1"))
	// A visit with the token must leave nothing in the browser that lets a later request in.
	e.open(base)
	e.sees("#grid", "runner/ci")
	for _, address := range []string{"http://" + parsed.Host + "/", "http://" + parsed.Host + otherParsed.Path, "http://localhost:" + parsed.Port() + parsed.Path} {
		e.open(address)
		text, err := e.text("body")
		e.Must(err, check.Equal(text, "Open the URL that the command printed. It changes at each launch."))
	}
}

func lostLink(e *testEnv) {
	config := rest.CopyConfig(e.fleet.Hub.Config)
	relay, err := loopback.NewRelay(strings.TrimPrefix(config.Host, "https://"))
	e.Must(err)
	e.Cleanup(relay.Close)
	config.Host = "https://" + relay.Address()
	base, stop := e.serveAs(config, "")
	e.open(base)
	const grey = `getComputedStyle(document.querySelector("main")).filter === "grayscale(1)"`

	for i, fail := range []func() error{func() error { relay.Cut(); return nil }, relay.Freeze} {
		e.Eventually("the page is live", func() error { return e.is("!(" + grey + `) && document.querySelector(".when-live").checkVisibility()`) })
		e.Must(fail())
		e.sees("#stale", "The hub can't be read", "s ago")
		e.sees("#grid", "runner/ci")
		e.Must(e.is(grey))
		e.screenshot(e.T.T, "stale")
		replicas := 3 + i
		e.kubectl("scale", "runner/search", "-n", "shop", fmt.Sprint("--replicas=", replicas))
		e.Must(relay.Heal())
		e.sees("#grid", fmt.Sprintf("runner/search in shop Ready %d/%[1]d", replicas))
	}

	// A page that was opened during an outage fills in its pods afterwards.
	relay.Cut()
	e.sees("#stale", "The hub can't be read")
	e.open(base + ciPage)
	e.sees("#summary", "runner/ci")
	e.Must(relay.Heal())
	e.sees("#pods", "Running", "Log")
	e.open(base)

	// The test fleet's hub is a process, so its Deployment only stands for it.
	e.kubectl("scale", "deployment/flotilla-hub", "-n", "flotilla-system", "--replicas=0")
	e.sees("h1", "The hub isn't running")

	stop()
	e.sees("#offline", "The page has lost its server", "s ago")
	e.Must(e.is(grey))
	e.notReloaded()
}
