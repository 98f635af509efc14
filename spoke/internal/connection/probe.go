package connection

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ProbeWatches checks that watches deliver events: now, and then from time to time for as long as the connection
// lasts. A quiet watch proves nothing, so it watches an object that must be delivered at once.
func (c *Connection) ProbeWatches() error {
	if err := c.probeWatch(); err != nil {
		return err
	}
	go func() {
		for {
			select {
			case <-c.ctx.Done():
				return
			case <-time.After(watchIdleTimeout):
			}
			if err := c.probeWatch(); err != nil {
				c.Disconnect(err)
			}
		}
	}()
	return nil
}

// probeWatch fails only if the watch opens and delivers nothing. The informers notice every other failure.
func (c *Connection) probeWatch() error {
	errSilent := errors.New("a watch opens, and delivers nothing: a proxy may be buffering its events")
	ctx, cancel := context.WithTimeoutCause(c.ctx, 2*watchAnswerTimeout, errSilent)
	defer cancel()
	address := c.URL("/api/v1/namespaces")
	address.RawQuery = url.Values{"watch": {"true"}, "resourceVersion": {"0"}, "fieldSelector": {"metadata.name=" + metav1.NamespaceSystem}}.Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), http.NoBody)
	if err != nil {
		return fmt.Errorf("probing watches: %w", err)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil //nolint:nilerr // See above.
	}
	defer resp.Body.Close()
	if n, _ := resp.Body.Read(make([]byte, 1)); n == 0 && resp.StatusCode == http.StatusOK && errors.Is(context.Cause(ctx), errSilent) {
		return errSilent
	}
	return nil
}
