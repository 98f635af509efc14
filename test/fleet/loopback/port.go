// Package loopback provides ports that nobody else can be given, and connections that can be broken.
package loopback

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"syscall"
)

// Port is a TCP port on 127.0.0.1, reserved until Close.
//
// The reservation is a socket that is bound with SO_REUSEADDR and never listens. Linux then hands the port
// to no one who asks for any free port, yet lets a server that names it listen there, as Go's do with the
// same option. So there is no gap in which to lose the port, before a server starts or between its
// restarts, and connections are refused while none is listening.
type Port struct {
	Number int
	socket *os.File
}

// Reserve picks a free port.
func Reserve() (*Port, error) {
	// macOS has no SOCK_CLOEXEC, and the package must compile there for a fleet on kind.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, fmt.Errorf("reserving a loopback port: %w", err)
	}
	syscall.CloseOnExec(fd)
	port := &Port{socket: os.NewFile(uintptr(fd), "reserved port")}
	if port.Number, err = bindAny(fd); err != nil {
		port.Close()
		return nil, fmt.Errorf("reserving a loopback port: %w", err)
	}
	return port, nil
}

func bindAny(fd int) (int, error) {
	if err := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return 0, err
	}
	if err := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return 0, err
	}
	name, err := syscall.Getsockname(fd)
	if err != nil {
		return 0, err
	}
	address, ok := name.(*syscall.SockaddrInet4)
	if !ok {
		return 0, errors.New("the socket has no IPv4 address")
	}
	return address.Port, nil
}

// Address is the port as host:port.
func (p *Port) Address() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(p.Number)) }

// Close gives the port up.
func (p *Port) Close() { _ = p.socket.Close() }
