// Command flotilla-agent runs one cluster's shares and reports on them to the hub.
package main

import (
	"context"
	"flag"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke"
)

func main() {
	allow := flag.String("allow-namespaces", "default",
		`Existing namespaces that workloads may use, besides those labelled flotilla.dev/allow=true; comma-separated, or "*" for all except a platform's own.`)
	process.Main(names.Agent, func(ctx context.Context, cfg *rest.Config, flags process.Flags) error {
		return spoke.Run(ctx, cfg, spoke.Options{
			LeaderElection:  flags.LeaderElect,
			HealthAddress:   flags.HealthAddress,
			MetricsAddress:  flags.MetricsAddress,
			ProfileAddress:  flags.ProfileAddress,
			AllowNamespaces: strings.FieldsFunc(*allow, func(r rune) bool { return r == ',' || r == ' ' }),
		})
	})
}
