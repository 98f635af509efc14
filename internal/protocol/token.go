package protocol

import "time"

// SurvivableOutage is how much of its lifetime a token has left when it is renewed. A connection that is down
// for less than that always recovers by itself.
func SurvivableOutage(lifetime time.Duration) time.Duration { return lifetime - lifetime/3 }
