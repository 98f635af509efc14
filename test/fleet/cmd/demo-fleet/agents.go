package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/flotilla-fleet/flotilla/test/fleet"
)

// spokeTimeout bounds one look at a spoke, which may include the start of its agent.
const spokeTimeout = time.Minute

// followAgents returns a function that stops and starts the agents' processes as users leave and join. On kind,
// a real kubelet does that.
func followAgents(ctx context.Context, f *fleet.Fleet) (func(context.Context), error) {
	follow := map[string]func(context.Context) error{}
	for _, spoke := range f.Spokes {
		if spoke.Node != nil {
			continue
		}
		var err error
		if follow[spoke.Name], err = spoke.FollowDeployment(ctx); err != nil {
			return nil, err
		}
	}
	return func(ctx context.Context) {
		for name, step := range follow {
			ctx, cancel := context.WithTimeout(ctx, spokeTimeout)
			if err := step(ctx); err != nil {
				fmt.Fprintf(os.Stderr, "running the agent of %s: %v\n", name, err)
			}
			cancel()
		}
	}, nil
}
