//go:build !linux

package process

import "syscall"

// DiesWithParent asks for nothing, since only Linux can. Elsewhere a fleet runs on kind, and its one child is kubectl.
func DiesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
