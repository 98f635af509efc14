package token

import (
	"context"
	"time"
)

// Expiry says when the stored token expires, by its issuer's clock. It is false if there is no token, or it doesn't say.
func (k *Renewer) Expiry(ctx context.Context) (time.Time, bool) {
	_, access, err := k.read(ctx)
	if err != nil {
		return time.Time{}, false
	}
	expires := claimsOf(access.Config.BearerToken).Expires
	return time.Unix(expires, 0), expires != 0
}
