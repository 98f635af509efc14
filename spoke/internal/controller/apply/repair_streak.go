package apply

import "time"

const (
	// streakTimeout ends a streak once there has been no repair for that long.
	streakTimeout = 2 * time.Minute
	// After contestedThreshold repairs in a streak the field is reported. After backoffThreshold, repairs slow down.
	contestedThreshold = 5
	backoffThreshold   = 25
	maxBackoff         = time.Minute
)

// repairStreak counts the recent repairs of one object, to tell a one-off edit from a controller that undoes every repair.
type repairStreak struct {
	field string
	count int
	last  time.Time
}

func (s *repairStreak) record(field string, now time.Time) {
	if now.Sub(s.last) >= streakTimeout {
		s.count = 0
	}
	s.field, s.last = field, now
	s.count++
}

// backoff returns how long the next repair must wait.
func (s *repairStreak) backoff(now time.Time) time.Duration {
	if s.count < backoffThreshold {
		return 0
	}
	pause := min(time.Second<<min(s.count-backoffThreshold, 6), maxBackoff)
	return max(0, s.last.Add(pause).Sub(now))
}

// contested returns the field to report, if any, and how long until the streak ends.
func (s *repairStreak) contested(now time.Time) (string, time.Duration) {
	left := s.last.Add(streakTimeout).Sub(now)
	if s.count < contestedThreshold || left <= 0 {
		return "", 0
	}
	return s.field, left
}
