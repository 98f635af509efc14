// Command flotilla-hub divides workloads among the clusters of a fleet.
package main

import (
	"context"
	"flag"
	"os"

	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/hub"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

func main() {
	ocm := flag.Bool("ocm", false, "Import the ManagedClusters of Open Cluster Management, and follow its Placements.")
	sidecarImage := flag.String("sidecar-image", os.Getenv(names.ImageVariable), "Image of the sidecar of YTsaurus exec nodes; $"+names.ImageVariable+" if not given.")
	process.Main(names.Hub, func(ctx context.Context, cfg *rest.Config, flags process.Flags) error {
		return hub.Run(ctx, cfg, hub.Options{
			LeaderElection: flags.LeaderElect, HealthAddress: flags.HealthAddress, MetricsAddress: flags.MetricsAddress,
			ProfileAddress: flags.ProfileAddress, OCM: *ocm, SidecarImage: *sidecarImage,
		})
	})
}
