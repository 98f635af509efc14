package kind

import (
	"context"
	"fmt"
	"strings"
)

// Pause freezes every process of the cluster, its pods included.
func (n *Node) Pause(ctx context.Context) error {
	_, err := docker(ctx, "pause", Container(n.cluster))
	return err
}

// Resume undoes Pause. It does nothing to a cluster that is running.
func (n *Node) Resume(ctx context.Context) error {
	paused, err := docker(ctx, "inspect", "--format", "{{.State.Paused}}", Container(n.cluster))
	if err != nil || strings.TrimSpace(paused) != "true" {
		return err
	}
	_, err = docker(ctx, "unpause", Container(n.cluster))
	return err
}

// Link is what becomes of packets, as an iptables target.
type Link string

const (
	// Open lets them through.
	Open Link = "RETURN"
	// Refused resets connections, old and new.
	Refused Link = "REJECT --reject-with tcp-reset"
	// Hung loses them.
	Hung Link = "DROP"
)

// A chain of its own can be emptied whatever it held.
const linkScript = `set -e
if iptables -w -N TEST-LINK 2>/dev/null; then iptables -w -I FORWARD -j TEST-LINK; fi
iptables -w -F TEST-LINK
iptables -w -A TEST-LINK -p tcp -d %s -j %s`

// SetLink decides what happens when this node's pods call another node.
func (n *Node) SetLink(ctx context.Context, to *Node, link Link) error {
	_, err := n.exec(ctx, "sh", "-c", fmt.Sprintf(linkScript, to.ip, link))
	return err
}
