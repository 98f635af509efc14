package ui

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// testEnv is one test's view of the fleet and of the browser, which all tests share.
type testEnv struct {
	check.T
	*browser
	fleet *fleet.Fleet
}

func newEnv(t *testing.T, f *fleet.Fleet, b *browser) *testEnv {
	return &testEnv{T: check.T{T: t, PollInterval: 100 * time.Millisecond, Timeout: time.Minute}, browser: b, fleet: f}
}

func (e *testEnv) kubectl(args ...string) {
	e.Helper()
	_, err := e.fleet.Kubectl(e.Context(), "", args...)
	e.Must(err)
}

func (e *testEnv) apply(namespace, manifest string) {
	e.Helper()
	_, err := e.fleet.Kubectl(e.Context(), manifest, "apply", "-n", namespace, "-f", "-")
	e.Must(err)
}

// serveAs serves the page with a kubeconfig whose context has that config and namespace.
func (e *testEnv) serveAs(config *rest.Config, namespace string, flags ...string) (url string, stop func()) {
	e.Helper()
	kubeconfig := filepath.Join(e.TempDir(), "kubeconfig")
	e.Must(controlplane.WriteKubeconfig(kubeconfig, controlplane.Context{Name: fleet.HubName, Namespace: namespace, Config: config}))
	return serve(e.T.T, filepath.Join(e.fleet.Bin, "kubectl-flotilla"), kubeconfig, flags...)
}

func (e *testEnv) serveAsAdmin() string {
	e.Helper()
	url, _ := e.serveAs(e.fleet.Hub.Config, "")
	return url
}

// open loads a page, and marks it so that notReloaded can tell it from a later one.
func (e *testEnv) open(url string) {
	e.Helper()
	e.Must(e.run(chromedp.Navigate(url)), e.is("window.opened = true"))
}

func (e *testEnv) notReloaded() {
	e.Helper()
	e.Must(e.is("window.opened === true"))
}

// is returns nil if a script's value is true.
func (e *testEnv) is(script string) error {
	ok, err := evaluate[bool](e.browser, script)
	if err == nil && !ok {
		return fmt.Errorf("false: %s", script)
	}
	return err
}

// sees waits until an element shows all the parts.
func (e *testEnv) sees(selector string, parts ...string) {
	e.Helper()
	e.Eventually(selector+" shows "+strings.Join(parts, ", "), func() error {
		text, err := e.text(selector)
		if err != nil {
			return err
		}
		return check.Contains(text, parts...)
	})
}

func (e *testEnv) lacks(selector, part string) {
	e.Helper()
	text, err := e.text(selector)
	e.Must(err)
	if strings.Contains(text, part) {
		e.Errorf("%s shows %q:\n%s", selector, part, text)
	}
}

// tabTo waits for an element that matches, and presses Tab until the first one has the focus.
func (e *testEnv) tabTo(selector string) {
	e.Helper()
	e.Eventually("there is a "+selector, func() error { return e.is(fmt.Sprintf("document.querySelector(%s) !== null", quote(selector))) })
	for range 200 {
		if e.is(fmt.Sprintf("document.activeElement === document.querySelector(%s)", quote(selector))) == nil {
			return
		}
		e.Must(e.run(chromedp.KeyEvent(kb.Tab)))
	}
	e.Fatalf("the keyboard doesn't reach %s", selector)
}

// follow opens a link with the keyboard alone.
func (e *testEnv) follow(selector string) {
	e.Helper()
	e.tabTo(selector)
	e.Must(e.is("window.leaving = true"), e.run(chromedp.KeyEvent(kb.Enter)))
	e.Eventually("the next page has loaded", func() error {
		return e.is(`!window.leaving && document.readyState === "complete" && (window.opened = true)`)
	})
}
