package install

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

const proxyAdvice = "The agent can't use its proxy: correct --hub-proxy"

// connectionAdvice maps phrases in Go's errors to the flag that can fix the connection. The first match wins.
var connectionAdvice = []struct{ words, advice string }{
	{"unknown authority", "The hub's CA didn't sign the certificate there: correct --hub-url, or give --hub-ca"},
	{"x509:", "The certificate there doesn't fit: correct --hub-url, or give --hub-tls-server-name"},
	{"proxyconnect", proxyAdvice},
	{"socks connect", proxyAdvice},
	{"Proxy Authentication Required", proxyAdvice},
	{"Unauthorized", "What answers there doesn't accept the hub's tokens: give the hub's API server itself in --hub-url"},
	{"https://", "Join again with --hub-url set to an address of the hub that the spoke's pods can reach, or with --hub-proxy"},
	{"", "For more, run on the spoke: " + agentComponent.logs()},
}

// agentConnectionError quotes the agent's latest error about the hub, since only the agent can test the hub's
// address from inside the spoke. It is nil if there is no such error, or no log to read.
func (c cluster) agentConnectionError(ctx context.Context) error {
	joined, err := c.readAgentSecret(ctx)
	if err != nil || joined.Server == "" {
		return nil //nolint:nilerr // Without the Secret, the caller keeps waiting.
	}
	pods, _ := c.pods(ctx, agentComponent)
	for _, pod := range pods {
		options := &corev1.PodLogOptions{Container: agentComponent.name, TailLines: new(int64(50)), LimitBytes: new(int64(1 << 20))}
		log, err := c.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
		if err != nil {
			continue
		}
		hubError := latestHubError(log, joined.Hub)
		for _, s := range connectionAdvice {
			if hubError != "" && strings.Contains(hubError, s.words) {
				return notReady("the agent can't reach the hub at %s: %s\n%s", joined.Server, text.Line(hubError, maxQuote), s.advice)
			}
		}
	}
	return nil
}

// latestHubError reads the log of the agent's connection loop. It is empty if the error is about an earlier address.
func latestHubError(log []byte, hub credentials.Hub) string {
	for _, line := range slices.Backward(bytes.Split(log, []byte("\n"))) {
		var entry struct {
			Err string `json:"err"`
			To  string `json:"to"`
		}
		if json.Unmarshal(line, &entry) != nil || entry.To != "hub" {
			continue
		}
		// An error from the API server, unlike a failure to connect, names no address.
		if strings.Contains(entry.Err, strings.TrimSuffix(hub.Server, "/")) || !strings.Contains(entry.Err, "https://") {
			return entry.Err
		}
		break
	}
	return ""
}
