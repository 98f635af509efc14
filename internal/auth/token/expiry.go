package token

import (
	"context"
	"time"
)

// Expiry returns when the stored token expires, by its issuer's clock. It returns false if there is no token, or
// the token has no expiry.
func (r *Renewer) Expiry(ctx context.Context) (time.Time, bool) {
	_, creds, err := r.read(ctx)
	if err != nil {
		return time.Time{}, false
	}
	expires := claimsOf(creds.Config.BearerToken).Expires
	return time.Unix(expires, 0), expires != 0
}
