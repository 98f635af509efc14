package install

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/deploy"
	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
)

// A role outlives its ServiceAccount until the account's tokens have left the API server's cache.
// The role grants nothing by itself. It tells a later command to wait, even if the command that
// deleted the account was interrupted.

// removeRolesLast removes the objects, and their ClusterRoles once no revoked token works.
func (c cluster) removeRolesLast(ctx context.Context, objects []*unstructured.Unstructured, progress io.Writer) error {
	if err := c.remove(ctx, exceptKind(objects, "ClusterRole")); err != nil {
		return err
	}
	roles := ofKind(objects, "ClusterRole")
	if left, err := c.existing(ctx, roles); err != nil || len(left) == 0 {
		return err
	}
	if err := awaitTokenCache(ctx, progress); err != nil {
		return err
	}
	return c.remove(ctx, roles)
}

// awaitRevokedTokens must run before any right is granted. It waits if a base's roles exist without its ServiceAccount.
func (c cluster) awaitRevokedTokens(ctx context.Context, progress io.Writer, bases ...deploy.Base) error {
	var leftOver []*unstructured.Unstructured
	for _, base := range bases {
		objects, err := base.Objects()
		if err != nil {
			return err
		}
		accounts, err := c.existing(ctx, ofKind(objects, "ServiceAccount"))
		if err != nil {
			return err
		}
		if len(accounts) == 0 {
			leftOver = append(leftOver, ofKind(objects, "Role", "ClusterRole")...)
		}
	}
	if roles, err := c.existing(ctx, leftOver); err != nil || len(roles) == 0 {
		return err
	}
	if err := awaitTokenCache(ctx, progress); err != nil {
		return err
	}
	// Otherwise every join would wait again for a push account that it doesn't create.
	return c.delete(ctx, ofKind(leftOver, "Role"))
}

func awaitTokenCache(ctx context.Context, progress io.Writer) error {
	progressf(progress, "Waiting %s for the API server to forget the revoked tokens", credentials.TokenCacheWait)
	select {
	case <-time.After(credentials.TokenCacheWait):
		return nil
	case <-ctx.Done():
		return notReady("the API server may still accept the revoked tokens, so run the command again: %w", ctx.Err())
	}
}

// awaitRevokedOnSpoke waits for the tokens of both accounts that a join grants rights to.
func (op *operation) awaitRevokedOnSpoke(ctx context.Context) error {
	if err := op.spoke.awaitRevokedTokens(ctx, op.Progress, deploy.Spoke, deploy.Push); err != nil {
		return fmt.Errorf("on the spoke: %w", err)
	}
	return nil
}

func exceptKind(objects []*unstructured.Unstructured, kind string) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(objects), func(o *unstructured.Unstructured) bool { return o.GetKind() == kind })
}
