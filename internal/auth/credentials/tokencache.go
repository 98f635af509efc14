package credentials

import "time"

// TokenCacheWait is longer than the ten seconds for which an API server caches a valid token. RBAC knows a
// ServiceAccount only by name. So during this time, a deleted ServiceAccount's tokens would get every right that
// is granted to its name.
const TokenCacheWait = 12 * time.Second
