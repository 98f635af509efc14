package kind

import (
	"bytes"
	"context"
	"sync"
)

// booting admits one node at a time. kind gives a node only 30 seconds to boot, which several at once
// overrun on a small machine. The later steps have longer timeouts, and overlap.
var booting sync.Mutex

// bootLock keeps booting locked. It reads kind's progress, and unlocks at the step after the boot.
type bootLock struct {
	end      func()
	progress []byte
}

func lockBoot(atEnd func()) *bootLock {
	booting.Lock()
	return &bootLock{end: sync.OnceFunc(func() {
		atEnd()
		booting.Unlock()
	})}
}

func (t *bootLock) Write(p []byte) (int, error) {
	if t.progress = append(t.progress, p...); bytes.Contains(t.progress, []byte("Writing configuration")) {
		t.end()
	}
	return len(p), nil
}

const lowShares, normalShares = "128", "1024"

// setCPUShares is only a hint, which a rootless Docker may refuse.
func setCPUShares(ctx context.Context, cluster, shares string) {
	_, _ = docker(ctx, "update", "--cpu-shares", shares, Container(cluster))
}
