package process

import "syscall"

// DiesWithParent has the kernel kill a child when the thread that forked it ends.
func DiesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
