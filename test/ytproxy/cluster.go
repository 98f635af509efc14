// Package ytproxy is a test double of a YTsaurus cluster, as its HTTP proxy shows it: the records of exec
// nodes and their maintenance requests. It follows YTsaurus' source code, and has not been compared with a live cluster.
package ytproxy

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

// Options configure a Cluster. Heartbeat, Lease and InterruptionTimeout default to YTsaurus' values.
type Options struct {
	// Now is the clock. The cluster moves in steps of one second, and catches up whenever it is called.
	Now func() time.Time
	// Users has the user of each valid token.
	Users map[string]string
	// Heartbeat is the time between a node's heartbeats.
	Heartbeat time.Duration
	// Lease is how long a record stays online after its process has exited.
	Lease time.Duration
	// InterruptionTimeout is how long jobs go on once their node has learned that it is disabled.
	InterruptionTimeout time.Duration
	// Startup is how long a process takes before it first tries to register. The default is 5 seconds.
	Startup time.Duration
}

// Fault is what is wrong with the cluster.
type Fault string

// The faults. Only NoRoute affects the nodes, and the others affect the proxy.
const (
	Healthy Fault = ""
	// Down drops every connection.
	Down Fault = "down"
	// Unavailable answers 503.
	Unavailable Fault = "unavailable"
	// TokensRevoked answers 401.
	TokensRevoked Fault = "revoked"
	// WritesDenied answers every change with code 901.
	WritesDenied Fault = "denied"
	// AnswersLost carries out every change, and then drops the connection.
	AnswersLost Fault = "lost"
	// NoRoute keeps nodes from registering.
	NoRoute Fault = "noroute"
)

// Cluster is the double. It is an http.Handler, and is safe for concurrent use.
type Cluster struct {
	options Options

	mu     sync.Mutex
	now    time.Time
	fault  Fault
	nodes  map[string]*node
	lastID int
}

// New returns a cluster with no nodes.
func New(o Options) *Cluster {
	o.Heartbeat, o.Lease = cmp.Or(o.Heartbeat, 30*time.Second), cmp.Or(o.Lease, 30*time.Second)
	o.InterruptionTimeout, o.Startup = cmp.Or(o.InterruptionTimeout, time.Minute), cmp.Or(o.Startup, 5*time.Second)
	return &Cluster{options: o, now: o.Now(), nodes: map[string]*node{}}
}

// lock takes the lock, and catches up with the clock.
func (c *Cluster) lock() (unlock func()) {
	c.mu.Lock()
	for now := c.options.Now(); now.Sub(c.now) >= time.Second; {
		c.now = c.now.Add(time.Second)
		for _, n := range c.nodes {
			n.tick(c.now, c.options, c.fault != NoRoute)
		}
	}
	return c.mu.Unlock
}

func (c *Cluster) node(address string) *node {
	if c.nodes[address] == nil {
		c.nodes[address] = &node{}
	}
	return c.nodes[address]
}

// SetFault replaces the cluster's fault.
func (c *Cluster) SetFault(fault Fault) {
	defer c.lock()()
	c.fault = fault
}

// Start starts a node's process, which then registers by itself. An earlier process at that address exits.
func (c *Cluster) Start(address string) {
	defer c.lock()()
	n := c.node(address)
	n.exit(c.now)
	n.process = &process{registersAt: c.options.Now().Add(c.options.Startup)}
}

// Exit ends a node's process, and kills its jobs.
func (c *Cluster) Exit(address string) {
	defer c.lock()()
	c.node(address).exit(c.now)
}

// StartJob offers a job to a node, and reports whether the node took it.
func (c *Cluster) StartJob(address string, length time.Duration) bool {
	defer c.lock()()
	p := c.node(address).process
	if p == nil || !p.registered || p.disabled {
		return false
	}
	p.jobs = append(p.jobs, c.now.Add(length))
	return true
}

// AddRequest adds a maintenance request to an existing record, as an administrator would.
func (c *Cluster) AddRequest(address string, r Request) {
	defer c.lock()()
	c.addRequest(c.node(address).record, r)
}

// Report is the truth about an address, without any lag.
type Report struct {
	// State is empty if there is no record.
	State    string
	Requests []Request
	History
}

// Report describes an address. Its requests are in the order in which they were added.
func (c *Cluster) Report(address string) Report {
	defer c.lock()()
	n := c.node(address)
	report := Report{History: n.history}
	if r := n.record; r != nil {
		report.State = r.state
		for _, id := range slices.Sorted(maps.Keys(r.requests)) {
			report.Requests = append(report.Requests, r.requests[id].Request)
		}
	}
	return report
}
