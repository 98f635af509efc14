package spoke

import (
	"context"

	"github.com/flotilla-fleet/flotilla/internal/auth/token"
	"github.com/flotilla-fleet/flotilla/internal/kube/exporter"
	"github.com/flotilla-fleet/flotilla/spoke/internal/agent"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

var (
	connected     = exporter.NewGauge("flotilla_agent_connected", "1 while the agent's connection to that side works.", "to")
	tokenExpiry   = exporter.NewGauge("flotilla_agent_token_expiry_timestamp_seconds", "When the agent's token for the hub expires.")
	tokenLifetime = exporter.NewGauge("flotilla_agent_token_lifetime_seconds", "The lifetime that the hub's API server granted to that token.")
)

// gauges are the metrics that only the agent can serve. They matter most while it can't reach the hub.
func gauges(controllers *agent.Agent, self provider.Config, renewer *token.Renewer) exporter.Reader {
	return func(ctx context.Context, s *exporter.Scrape) error {
		toSpoke, toHub := controllers.Connected(self)
		s.SetBool(connected, toSpoke, "spoke")
		s.SetBool(connected, toHub, "hub")
		if t, _ := renewer.Report(ctx); t != nil && t.ExpiresAt != nil {
			s.Set(tokenExpiry, float64(t.ExpiresAt.Unix()))
			s.Set(tokenLifetime, float64(t.LifetimeSeconds))
		}
		return nil
	}
}
