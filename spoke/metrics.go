package spoke

import (
	"context"

	"github.com/flotilla-fleet/flotilla/internal/metrics"
	controllers "github.com/flotilla-fleet/flotilla/internal/spoke"
	"github.com/flotilla-fleet/flotilla/internal/spoke/connect"
	"github.com/flotilla-fleet/flotilla/internal/token"
)

var (
	connected   = metrics.NewGauge("flotilla_agent_connected", "1 while the agent's connection to that side works.", "to")
	tokenExpiry = metrics.NewGauge("flotilla_agent_token_expiry_timestamp_seconds", "When the agent's token for the hub expires.")
)

// gauges are what only the agent can tell, since they matter most while the hub can't hear it.
func gauges(set *controllers.Controllers, member connect.Member, keeper *token.Keeper) metrics.Reader {
	return func(ctx context.Context, s *metrics.Scrape) error {
		toSpoke, toHub := set.Connected(member)
		s.SetBool(connected, toSpoke, "spoke")
		s.SetBool(connected, toHub, "hub")
		if expiry, known := keeper.Expiry(ctx); known {
			s.Set(tokenExpiry, float64(expiry.Unix()))
		}
		return nil
	}
}
