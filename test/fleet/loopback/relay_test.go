package loopback_test

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/flotilla-fleet/flotilla/test/fleet/loopback"
)

const (
	longTimeout = time.Minute
	// silence is how long a frozen relay is watched. A slow machine can only make that check pass.
	silence = 100 * time.Millisecond
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// relayToEcho starts a relay to a server that repeats what it is sent.
func relayToEcho(t *testing.T) *loopback.Relay {
	t.Helper()
	port, err := loopback.Reserve()
	must(t, err)
	t.Cleanup(port.Close)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", port.Address())
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	relay, err := loopback.NewRelay(port.Address())
	must(t, err)
	t.Cleanup(relay.Close)
	return relay
}

func dial(t *testing.T, relay *loopback.Relay) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", relay.Address())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func receive(conn net.Conn, within time.Duration) error {
	if err := conn.SetReadDeadline(time.Now().Add(within)); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

func echo(conn net.Conn, within time.Duration) error {
	if _, err := conn.Write([]byte{1}); err != nil {
		return err
	}
	return receive(conn, within)
}

func TestCutDropsAndRefusesUntilHealed(t *testing.T) {
	relay := relayToEcho(t)
	for range 3 {
		conn := dial(t, relay)
		must(t, echo(conn, longTimeout))
		relay.Cut()
		relay.Cut()
		if err := receive(conn, longTimeout); !errors.Is(err, io.EOF) {
			t.Fatalf("an open connection got %v, want EOF", err)
		}
		if _, err := new(net.Dialer).DialContext(t.Context(), "tcp", relay.Address()); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("a new connection got %v, want a refusal", err)
		}
		must(t, relay.Heal())
		must(t, relay.Heal())
	}
}

func TestFreezeHangsAndLosesNothing(t *testing.T) {
	relay := relayToEcho(t)
	before := dial(t, relay)
	must(t, echo(before, longTimeout))
	must(t, relay.Freeze())
	must(t, relay.Freeze())
	conns := []net.Conn{before, dial(t, relay)}
	for _, conn := range conns {
		if err := echo(conn, silence); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("got %v, want the call to hang", err)
		}
	}
	must(t, relay.Heal())
	for _, conn := range conns {
		must(t, receive(conn, longTimeout))
	}
}

func TestCloseEndsAFrozenLink(t *testing.T) {
	relay := relayToEcho(t)
	conn := dial(t, relay)
	must(t, echo(conn, longTimeout))
	must(t, relay.Freeze())
	relay.Close()
	if err := receive(conn, longTimeout); !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want EOF", err)
	}
	if relay.Heal() == nil {
		t.Error("a closed relay healed")
	}
}

func TestReservedPortsAreNotHandedOutAgain(t *testing.T) {
	// Without the reservation, this many picks would all but certainly collide.
	taken := map[int]bool{}
	for range 800 {
		port, err := loopback.Reserve()
		must(t, err)
		t.Cleanup(port.Close)
		if taken[port.Number] {
			t.Fatalf("port %d was handed out twice", port.Number)
		}
		taken[port.Number] = true
	}
}
