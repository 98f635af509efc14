package loopback

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"
)

const dialTimeout = 10 * time.Second

// Relay forwards TCP connections to a target, like a network link that can fail.
type Relay struct {
	port   *Port
	target string
	wg     sync.WaitGroup

	mu     sync.Mutex
	hangUp func()        // Ends the listener and its connections. Nil while cut.
	thawed chan struct{} // Closed unless the relay is frozen.
	closed bool
}

// NewRelay starts a healthy relay to target, a host:port.
func NewRelay(target string) (*Relay, error) {
	port, err := Reserve()
	if err != nil {
		return nil, err
	}
	r := &Relay{port: port, target: target, thawed: make(chan struct{})}
	if err := r.Heal(); err != nil {
		port.Close()
		return nil, err
	}
	return r, nil
}

// Address is the host:port to dial. It stays the same through every fault.
func (r *Relay) Address() string { return r.port.Address() }

// Cut drops every connection and refuses new ones.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut()
}

// Freeze stops all traffic without closing anything, so that calls hang. New connections hang too.
func (r *Relay) Freeze() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.frozen() {
		r.thawed = make(chan struct{})
	}
	return r.listen()
}

// Heal ends a cut or a freeze. Frozen connections carry on where they stopped.
func (r *Relay) Heal() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.frozen() {
		close(r.thawed)
	}
	return r.listen()
}

// Close cuts the relay for good.
func (r *Relay) Close() {
	r.mu.Lock()
	r.closed = true
	r.cut()
	r.mu.Unlock()
	r.wg.Wait()
	r.port.Close()
}

func (r *Relay) frozen() bool {
	select {
	case <-r.thawed:
		return false
	default:
		return true
	}
}

func (r *Relay) cut() {
	if r.hangUp != nil {
		r.hangUp()
		r.hangUp = nil
	}
}

func (r *Relay) listen() error {
	if r.closed {
		return errors.New("the relay is closed")
	}
	if r.hangUp != nil {
		return nil
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: r.port.Number})
	if err != nil {
		return fmt.Errorf("opening the relay to %s: %w", r.target, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	r.hangUp = func() {
		cancel()
		stopListening(listener)
	}
	r.wg.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			r.wg.Go(func() { r.serve(ctx, conn) })
		}
	})
	return nil
}

// stopListening shuts the socket down before closing it. A child between fork and exec holds a copy,
// which would otherwise keep the port listening a moment longer.
func stopListening(listener *net.TCPListener) {
	if raw, err := listener.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) })
	}
	_ = listener.Close()
}

// serve ends both directions when either ends: TLS has no use for a half-closed connection.
func (r *Relay) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if !r.passable(ctx) {
		return
	}
	server, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", r.target)
	if err != nil {
		return
	}
	defer server.Close()
	r.wg.Go(func() { defer cancel(); r.forward(ctx, server, client) })
	r.wg.Go(func() { defer cancel(); r.forward(ctx, client, server) })
	<-ctx.Done()
}

func (r *Relay) forward(ctx context.Context, to, from net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		// A frozen relay delays a close as well.
		if !r.passable(ctx) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}

// passable waits out a freeze, and reports whether the connection is still wanted.
func (r *Relay) passable(ctx context.Context) bool {
	r.mu.Lock()
	thawed := r.thawed
	r.mu.Unlock()
	select {
	case <-thawed:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
