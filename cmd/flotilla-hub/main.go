// Command flotilla-hub divides workloads among the clusters of a fleet.
package main

import (
	"context"
	"flag"

	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/hub"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

func main() {
	ocm := flag.Bool("ocm", false, "Import the ManagedClusters of Open Cluster Management, and follow its Placements.")
	process.Main(names.Hub, func(ctx context.Context, cfg *rest.Config, flags process.Flags) error {
		return hub.Run(ctx, cfg, hub.Options{
			LeaderElection: flags.LeaderElect, HealthAddress: flags.HealthAddress, MetricsAddress: flags.MetricsAddress,
			ProfileAddress: flags.ProfileAddress, OCM: *ocm,
		})
	})
}
