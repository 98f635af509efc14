package apply

import "time"

const (
	// A streak of repairs ends after this long without one.
	calm = 2 * time.Minute
	// From this many repairs in a streak the field is reported, and from backOffFrom they slow down.
	reportFrom  = 5
	backOffFrom = 25
	longestWait = time.Minute
)

// contest counts the repairs of one object, to tell a slip from a controller that undoes each of them.
type contest struct {
	field   string
	repairs int
	last    time.Time
}

func (c *contest) repaired(field string, now time.Time) {
	if now.Sub(c.last) >= calm {
		c.repairs = 0
	}
	c.field, c.last = field, now
	c.repairs++
}

// wait returns how long the next repair must wait.
func (c *contest) wait(now time.Time) time.Duration {
	if c.repairs < backOffFrom {
		return 0
	}
	pause := min(time.Second<<min(c.repairs-backOffFrom, 6), longestWait)
	return max(0, c.last.Add(pause).Sub(now))
}

// contested returns the field to report, if any, and how long until the streak ends.
func (c *contest) contested(now time.Time) (string, time.Duration) {
	left := c.last.Add(calm).Sub(now)
	if c.repairs < reportFrom || left <= 0 {
		return "", 0
	}
	return c.field, left
}
