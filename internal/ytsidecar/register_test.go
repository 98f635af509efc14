package ytsidecar

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/protocol/sidecar"
	"github.com/flotilla-fleet/flotilla/test/ytproxy"
)

// proxyFaults has what the sidecar says of each.
var proxyFaults = map[ytproxy.Fault]string{
	ytproxy.Down: "can't be reached", ytproxy.Unavailable: "503", ytproxy.TokensRevoked: "refuses the token",
}

func TestANodeIsUnreadyUntilItIsOnline(t *testing.T) {
	e := newEnv(t)
	e.cluster.SetFault(ytproxy.NoRoute)
	e.startPod()
	e.throughout(90, "the pod is unready", e.unready)
	e.awaitComplaint(sidecar.NotRegistered, "no record of "+address)
	e.cluster.SetFault(ytproxy.Healthy)
	e.until("the pod is ready", e.ready)
	e.expect(ytproxy.Report{State: "online"})

	e.cluster.AddRequest(address, ytproxy.Request{Type: "ban", User: "admin"})
	e.awaitComplaint(sidecar.NotRegistered, "is banned")
}

func TestAnEarlierProcessesRecordDoesNotMakeANodeReady(t *testing.T) {
	for name, restart := range map[string]func(*testEnv){"a new pod": (*testEnv).startPod, "a new container": (*testEnv).startNode} {
		t.Run(name, func(t *testing.T) {
			e := newReadyEnv(t)
			e.cluster.SetFault(ytproxy.NoRoute)
			restart(e)
			if e.ready() {
				t.Error("the probe passes on what the sidecar knew of the earlier process")
			}
			e.awaitComplaint(sidecar.NotRegistered, "earlier process")
			e.throughout(90, "the pod is unready", e.unready)
			e.cluster.SetFault(ytproxy.Healthy)
			e.until("the pod is ready", e.ready)
		})
	}
}

func TestANodeThatRegisteredUnseenTurnsReadyWhateverTheClocksSay(t *testing.T) {
	for skew, limit := range map[time.Duration]time.Duration{0: 5 * time.Second, time.Hour: 35 * time.Second} {
		e := newEnv(t)
		e.skew = skew
		e.cluster.SetFault(ytproxy.Down)
		e.startPod()
		e.throughout(10, "the pod is unready", e.unready)
		e.cluster.SetFault(ytproxy.Healthy)
		if took := e.until("the pod is ready", e.ready); took > limit {
			t.Errorf("with a clock %s ahead, it took %s", skew, took)
		}
	}
}

func TestAFailingProxyHoldsUpANewNodeButNotARunningOne(t *testing.T) {
	for fault, cause := range proxyFaults {
		t.Run(string(fault), func(t *testing.T) {
			e := newReadyEnv(t)
			e.cluster.SetFault(fault)
			e.throughout(120, "the pod is ready", e.ready)
			e.startSidecar()
			e.throughout(60, "the pod is ready with a restarted sidecar", e.ready)
			e.startPod()
			e.awaitComplaint(sidecar.NotRegistered, cause)
		})
	}
}

func TestARestartedNodeTakesJobsAgain(t *testing.T) {
	e := newReadyEnv(t)
	e.beginStop()
	e.until("the hook ends", e.released)
	// The machine dies before the sidecar can clean up.
	e.cluster.SetFault(ytproxy.WritesDenied)
	e.startPod()
	e.throughout(60, "the pod is unready", e.unready)
	e.awaitComplaint(sidecar.NotRegistered, "lacks a permission")
	e.cluster.SetFault(ytproxy.Healthy)
	e.until("the pod is ready", e.ready)
	e.until("the node takes a job", e.startJob)
	e.expect(ytproxy.Report{State: "online", History: ytproxy.History{Added: 1}})
}

func TestAJobCannotTurnTheSidecarOnAnotherNodeOrTheToken(t *testing.T) {
	const other = "other.example:9029"
	e := newReadyEnv(t)
	e.cluster.Start(other)
	e.until("the other node is online", func() bool { return e.cluster.Report(other).State == online })
	e.write(sidecar.NodeFile, other+"\n")
	e.stopPod(sidecar.Drained)
	if got := e.cluster.Report(other); got.Added > 0 {
		t.Errorf("the other node has %+v", got)
	}
	e.must(os.Symlink(e.config.TokenFile, filepath.Join(e.config.Dir, "link")))
	if text, _ := e.sidecar.dir.read("link"); text != "" {
		t.Error("the sidecar follows a link to the token")
	}
}

func TestARequestThatAnEarlierPodAddsLateIsRemoved(t *testing.T) {
	e := newReadyEnv(t)
	e.cluster.AddRequest(address, ytproxy.Request{Type: disableJobs, User: "robot", Comment: commentPrefix})
	e.until("the request is gone", func() bool { return len(e.cluster.Report(address).Requests) == 0 })
	e.until("the node is ready, and takes a job", func() bool { return e.ready() && e.startJob() })
}

func TestATokenAsEditorsSaveIt(t *testing.T) {
	for _, text := range []string{token + "\r\n", "\ufeff" + token + "\r\n"} {
		e := newEnv(t)
		e.must(os.WriteFile(e.config.TokenFile, []byte(text), 0o600))
		e.startPod()
		e.until("the pod is ready", e.ready)
	}
}
