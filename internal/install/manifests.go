package install

import (
	"context"
	"fmt"

	"github.com/flotilla-fleet/flotilla/deploy"
)

// setManifests grants the rights for ManifestWorkloads, if the options ask for that.
func (j *joining) setManifests(ctx context.Context) error {
	if j.Manifests == nil || !*j.Manifests {
		return nil
	}
	if _, err := j.spoke.apply(ctx, deploy.Manifests, settings{}); err != nil {
		return fmt.Errorf("on the spoke: %w", err)
	}
	say(j.Progress, "Opted the spoke in to ManifestWorkloads")
	return nil
}
