package controlplane

import (
	"context"
	"errors"
	"fmt"
)

// Pause makes every call to the API server hang until Resume.
func (c *Cluster) Pause(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.apiServer.Pause(ctx)
}

// Resume undoes Pause.
func (c *Cluster) Resume() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.apiServer.Resume()
}

// PauseScheduler stops kube-scheduler until Restart.
func (c *Cluster) PauseScheduler(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.scheduler.Pause(ctx)
}

// PauseControllerManager stops kube-controller-manager until Restart.
func (c *Cluster) PauseControllerManager(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.manager.Pause(ctx)
}

// Halt kills the control plane, so that connections drop and new ones are refused until Restart.
// The controllers go too: left running, they would back off and be slow to notice its return.
func (c *Cluster) Halt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.halt()
}

// Restart runs a halted, paused or healthy cluster afresh, with all that it stored.
func (c *Cluster) Restart(ctx context.Context) error {
	return c.reboot("restarting", func() error { return c.boot(ctx, nil) })
}

// reboot calls boot with nothing running.
func (c *Cluster) reboot(doing string, boot func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := errors.New("it has been stopped for good")
	if c.scratch != "" {
		c.halt()
		err = boot()
	}
	if err != nil {
		return fmt.Errorf("%s cluster %s: %w", doing, c.Name, err)
	}
	return nil
}
