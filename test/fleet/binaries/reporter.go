package binaries

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// Reporter writes progress from any number of goroutines.
type Reporter struct {
	mu  sync.Mutex
	out io.Writer
}

// NewReporter reports to out, or nowhere if out is nil.
func NewReporter(out io.Writer) *Reporter {
	if out == nil {
		out = io.Discard
	}
	return &Reporter{out: out}
}

// Write never fails: work goes on when nobody is reading about it.
func (r *Reporter) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, _ = r.out.Write(p)
	return len(p), nil
}

// Printf writes one line.
func (r *Reporter) Printf(format string, args ...any) {
	_, _ = fmt.Fprintf(r, format+"\n", args...)
}

// Step announces slow work and keeps saying that it is alive until done is called.
func (r *Reporter) Step(title string) (done func()) {
	r.Printf("%s", title)
	start, stop := time.Now(), make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		tick := time.NewTicker(20 * time.Second)
		defer tick.Stop()
		for {
			select {
			case <-stop:
				return
			case <-tick.C:
				r.Printf("  %s: %s so far", title, time.Since(start).Round(time.Second))
			}
		}
	})
	return func() {
		close(stop)
		wg.Wait()
	}
}
