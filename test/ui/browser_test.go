// Package ui tests "kubectl flotilla ui" in Chromium. It is a module of its own, which keeps chromedp out of the
// product's go.mod.
package ui

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/flotilla-fleet/flotilla/test/fleet/process"
)

var screenshots = flag.String("screenshots", "", "Save pictures of the pages, light and dark, in this folder. Give an absolute path.")

const actionTimeout = time.Minute

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// browser is a Chromium with one tab. A script's exception, or a breach of the content policy, fails the test.
type browser struct {
	ctx context.Context
}

func newBrowser(t testing.TB) *browser {
	t.Helper()
	// chromedp finds the browser on PATH, and turns its sandbox off only for root, which can't use it.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.WSURLReadTimeout(actionTimeout),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"))
	if path := os.Getenv("FLOTILLA_BROWSER"); path != "" {
		options = append(options, chromedp.ExecPath(path))
	}
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, closeTab := chromedp.NewContext(ctx)

	var mu sync.Mutex
	var faults []error
	t.Cleanup(func() {
		closeTab()
		stop()
		mu.Lock()
		defer mu.Unlock()
		must(t, faults...)
	})
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(1200, 610)); err != nil {
		t.Fatalf("starting Chromium: %v\nInstall it, or name another build in FLOTILLA_BROWSER.", err)
	}
	must(t, chromedp.Listen(ctx, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			details, _ := json.Marshal(e.ExceptionDetails)
			faults = append(faults, errors.New(string(details)))
		case *cdplog.EventEntryAdded:
			if e.Entry.Source == cdplog.EntrySourceSecurity {
				faults = append(faults, errors.New(e.Entry.Text))
			}
		}
	}))
	return &browser{ctx}
}

func result[T any](b *browser, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, actionTimeout)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (b *browser) run(actions ...chromedp.Action[chromedp.Void]) error {
	_, err := result(b, chromedp.Steps(actions...))
	return err
}

// evaluate returns the value of a script, once any promise has settled.
func evaluate[T any](b *browser, script string) (T, error) {
	return result(b, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
}

func quote(s string) string {
	quoted, _ := json.Marshal(s)
	return string(quoted)
}

// text is what the user sees of an element, on one line.
func (b *browser) text(selector string) (string, error) {
	text, err := evaluate[string](b, fmt.Sprintf(`((e) => e?.checkVisibility() ? e.innerText : "")(document.querySelector(%s))`, quote(selector)))
	return strings.Join(strings.Fields(text), " "), err
}

// screenshot does nothing without -screenshots.
func (b *browser) screenshot(t testing.TB, name string) {
	t.Helper()
	if *screenshots == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		must(t, err)
		png, err := result(b, chromedp.FullScreenshot(100))
		must(t, err)
		must(t, os.MkdirAll(*screenshots, 0o750), os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), png, 0o600))
	}
}

// serve starts the real plugin, and returns the URL that it prints. stop interrupts it, and may be called again.
func serve(t testing.TB, plugin, kubeconfig string, flags ...string) (url string, stop func()) {
	t.Helper()
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), plugin, append([]string{"ui"}, flags...)...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = append(os.Environ(), "KUBECONFIG="+kubeconfig), &stderr, process.DiesWithParent()
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	stop = sync.OnceFunc(func() {
		if err := errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait()); err != nil {
			t.Errorf("kubectl flotilla ui: %v\n%s", err, &stderr)
		}
	})
	t.Cleanup(stop)
	url, err = bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	return strings.TrimSpace(url), stop
}
