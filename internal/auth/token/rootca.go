package token

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
)

// FollowCA keeps the stored CA up to date until ctx ends. updates delivers each version of the certificates that the
// issuer publishes.
func (r *Renewer) FollowCA(ctx context.Context, updates <-chan credentials.PublishedCA) error {
	var published credentials.PublishedCA
	for {
		changed := r.Secrets.nextChange()
		var retry <-chan time.Time
		if err := r.followCA(ctx, published); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Can't follow "+credentials.RootCAName, "secret", r.Key)
			retry = time.After(retryAfter)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case published = <-updates:
		case <-changed:
		case <-retry:
		}
	}
}

func (r *Renewer) followCA(ctx context.Context, published credentials.PublishedCA) error {
	ctx, cancel := context.WithTimeout(ctx, process.CallTimeout)
	defer cancel()
	secret, _, err := r.read(ctx)
	if err != nil {
		return err
	}
	if changed, err := credentials.FollowCA(r.Format, secret, published); err != nil || !changed {
		return err
	}
	stored, err := r.store(ctx, secret)
	if stored {
		log.FromContext(ctx).Info("Stored the certificates of "+credentials.RootCAName, "secret", r.Key)
	}
	return err
}
