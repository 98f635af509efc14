package credentials

import "time"

// TokenCacheWait outlasts the ten seconds for which an API server caches that a token is valid.
// RBAC knows a ServiceAccount only by name. So for this long after one is deleted, its tokens
// would get every right that is granted to its name.
const TokenCacheWait = 12 * time.Second
