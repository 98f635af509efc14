package controlplane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
)

const etcdData = "etcd"

// startEtcd demands client certificates, because every user of the machine can reach loopback.
func (c *Cluster) startEtcd(ctx context.Context) error {
	url, peerURL := "https://"+c.etcdPort.Address(), "https://"+c.peerPort.Address()
	args := []string{
		"--data-dir=" + c.file(etcdData),
		"--unsafe-no-fsync",
		"--log-level=warn",
		"--listen-client-urls=" + url,
		"--advertise-client-urls=" + url,
		"--listen-peer-urls=" + peerURL,
		"--initial-advertise-peer-urls=" + peerURL,
		"--initial-cluster=default=" + peerURL,
		"--enable-grpc-gateway=false",
	}
	for _, side := range []string{"--", "--peer-"} {
		args = append(args, side+"client-cert-auth", side+"trusted-ca-file="+c.file(caCert),
			side+"cert-file="+c.file(serverCert), side+"key-file="+c.file(serverKey))
	}
	etcd, err := c.run(c.tools.Etcd, args...)
	if err != nil {
		return err
	}
	c.etcd = etcd
	// An API server that is refused once backs off for a second.
	return etcd.WaitUntil(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.etcdPort.Address())
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Snapshot is a copy of everything that one cluster stored. It lasts until that cluster's Stop.
type Snapshot struct {
	dir string
}

// Contains reports whether any of the snapshot's files has the text. They have deleted objects too.
func (s Snapshot) Contains(text string) (found bool, err error) {
	err = filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		found = found || bytes.Contains(data, []byte(text))
		return err
	})
	return found, err
}

// Snapshot copies etcd's files. Calls to the cluster hang for the moment that takes.
func (c *Cluster) Snapshot(ctx context.Context) (Snapshot, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	dir, err := os.MkdirTemp(c.state, "snapshot-")
	if err == nil {
		err = c.whileEtcdIsPaused(ctx, func() error { return os.CopyFS(dir, os.DirFS(c.file(etcdData))) })
	}
	if err != nil {
		return Snapshot{}, fmt.Errorf("taking a snapshot of cluster %s: %w", c.Name, err)
	}
	return Snapshot{dir}, nil
}

// whileEtcdIsPaused calls read on the files that a crash would leave, which contain every acknowledged write.
func (c *Cluster) whileEtcdIsPaused(ctx context.Context, read func() error) error {
	if !c.etcd.Running() {
		return read()
	}
	err := c.etcd.Pause(ctx)
	if err == nil {
		err = read()
	}
	return errors.Join(err, c.etcd.Resume())
}

// Restore restarts the cluster as it was at the snapshot: its objects, their UIDs, and the resource
// version, which goes backwards. A snapshot can be restored more than once.
func (c *Cluster) Restore(ctx context.Context, snapshot Snapshot) error {
	if !strings.HasPrefix(snapshot.dir, c.state+string(filepath.Separator)) {
		return fmt.Errorf("that is no snapshot of cluster %s", c.Name)
	}
	return c.reboot("restoring", func() error {
		if err := os.RemoveAll(c.file(etcdData)); err != nil {
			return err
		}
		if err := os.CopyFS(c.file(etcdData), os.DirFS(snapshot.dir)); err != nil {
			return err
		}
		return c.boot(ctx, nil)
	})
}

// Rebuild replaces the cluster with a new one, in which every UID differs and no earlier token works.
// It keeps the address and the certificate authority, so that Config still does.
func (c *Cluster) Rebuild(ctx context.Context) error {
	return c.reboot("rebuilding", func() error {
		if err := os.RemoveAll(c.file(etcdData)); err != nil {
			return err
		}
		return c.boot(ctx, c.populate)
	})
}
