package token

import (
	"context"
	"time"
)

// Expiry says when the stored token expires, by its issuer's clock. It is false if there is no token, or it doesn't say.
func (r *Renewer) Expiry(ctx context.Context) (time.Time, bool) {
	_, creds, err := r.read(ctx)
	if err != nil {
		return time.Time{}, false
	}
	expires := claimsOf(creds.Config.BearerToken).Expires
	return time.Unix(expires, 0), expires != 0
}
