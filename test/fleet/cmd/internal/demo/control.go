package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"
)

const callTimeout = 10 * time.Second

// Action is something to ask of the keeper.
type Action string

const (
	// Check fails if one of the fleet's processes has exited.
	Check Action = "check"
	// Cut breaks a spoke's connection to the hub.
	Cut Action = "cut"
	// Heal restores it.
	Heal Action = "heal"
)

// Request is one call to the keeper.
type Request struct {
	Action  Action `json:"action"`
	Cluster string `json:"cluster,omitempty"`
}

type response struct {
	Error string `json:"error,omitempty"`
}

// ErrNoAnswer means that the keeper is not serving: it has yet to finish starting, is stuck or is gone.
var ErrNoAnswer = errors.New("the demo does not answer")

// Call sends a request and returns the keeper's verdict.
func Call(ctx context.Context, request Request) error {
	answer, err := exchange(ctx, request)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	if answer.Error != "" {
		return errors.New(answer.Error)
	}
	return nil
}

func exchange(ctx context.Context, request Request) (answer response, err error) {
	conn, err := (&net.Dialer{Timeout: callTimeout}).DialContext(ctx, "unix", socket)
	if err != nil {
		return answer, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(callTimeout)); err != nil {
		return answer, err
	}
	if err := json.NewEncoder(conn).Encode(request); err != nil {
		return answer, err
	}
	err = json.NewDecoder(conn).Decode(&answer)
	return answer, err
}

// Serve answers requests, one at a time, until stop is called.
func Serve(ctx context.Context, handle func(Request) error) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return nil, fmt.Errorf("opening the control socket: %w", err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			respond(conn, handle)
		}
	}()
	return func() {
		_ = listener.Close()
		<-done
	}, nil
}

// respond has nobody to tell of a broken connection. The caller sees it as no answer.
func respond(conn net.Conn, handle func(Request) error) {
	defer conn.Close()
	var request Request
	if conn.SetDeadline(time.Now().Add(callTimeout)) != nil || json.NewDecoder(conn).Decode(&request) != nil {
		return
	}
	var answer response
	if err := handle(request); err != nil {
		answer.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(answer)
}
