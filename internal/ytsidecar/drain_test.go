package ytsidecar

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/protocol/sidecar"
	"github.com/flotilla-fleet/flotilla/test/ytproxy"
)

// A job may land at the last moment before the node learns of the request, and no heartbeat has counted it yet.
func TestAStoppingNodeOutlivesItsJobsAtAnyPhaseOfItsHeartbeat(t *testing.T) {
	for phase := 0; phase < 30; phase += 3 {
		e := newReadyEnv(t)
		e.throughout(phase, "the pod is ready", e.ready)
		e.beginStop()
		jobs := 0
		e.until("the node refuses jobs", func() bool {
			jobs++
			return !e.startJob()
		})
		e.finishStop(sidecar.Drained)
		e.expect(ytproxy.Report{History: ytproxy.History{Added: 1, Ended: jobs - 1}})
	}
}

func TestAnIdleNodeIsDisabledBeforeItStops(t *testing.T) {
	e := newReadyEnv(t)
	e.beginStop()
	if took := e.until("the hook ends", e.released); e.startJob() || took > 80*time.Second {
		t.Errorf("after %s: %+v", took, e.cluster.Report(address))
	}
}

func TestNeitherALostAnswerNorARestartAddsASecondRequest(t *testing.T) {
	e := newReadyEnv(t)
	e.startJob()
	e.cluster.SetFault(ytproxy.AnswersLost)
	e.beginStop()
	for range 3 {
		e.throughout(20, "the hook waits", func() bool { return !e.released() })
		e.startSidecar()
	}
	e.finishStop(sidecar.Drained)
	e.expect(ytproxy.Report{History: ytproxy.History{Added: 1, Ended: 1}})
}

func TestAnAdministratorsRequestSurvivesWithItsRecord(t *testing.T) {
	for _, theirs := range []ytproxy.Request{
		{Type: disableJobs, User: "admin", Comment: commentPrefix},
		{Type: disableJobs, User: "robot", Comment: "by hand"},
		{Type: "decommission", User: "admin"},
	} {
		e := newReadyEnv(t)
		e.cluster.AddRequest(address, theirs)
		e.stopPod(sidecar.Drained)
		want := ytproxy.Report{State: "offline", Requests: []ytproxy.Request{theirs}, History: ytproxy.History{Added: 1}}
		e.expect(want)
		e.startPod()
		e.until("the pod is ready", e.ready)
		want.State = "online"
		e.expect(want)
	}
}

func TestARecordWithAnAdministratorsAttributeStays(t *testing.T) {
	for attribute, value := range map[string]string{"user_tags": `["gpu"]`, "ticket": `"HW-1"`} {
		e := newReadyEnv(t)
		set := httptest.NewRequestWithContext(t.Context(), http.MethodPut, "/api/v4/set?path="+nodesPath+address+"/@"+attribute, strings.NewReader(value))
		set.Header.Set("Authorization", "OAuth "+token)
		e.cluster.ServeHTTP(httptest.NewRecorder(), set)
		e.stopPod(sidecar.Drained)
		e.expect(ytproxy.Report{State: "offline", History: ytproxy.History{Added: 1}})
	}
}

func TestAFailingProxyDelaysAStopOnlyWithinItsGracePeriod(t *testing.T) {
	faults := map[ytproxy.Fault]string{ytproxy.WritesDenied: "lacks a permission"}
	for _, causes := range []map[ytproxy.Fault]string{proxyFaults, faults} {
		for fault, cause := range causes {
			t.Run(string(fault), func(t *testing.T) {
				e := newReadyEnv(t)
				e.cluster.SetFault(fault)
				e.beginStop()
				e.awaitComplaint(sidecar.DrainFailed, cause)
				e.finishStop(cause)
				if !strings.Contains(e.log.String(), "Leaving the record behind") {
					t.Error("the log doesn't mention the record")
				}
			})
		}
	}
}

func TestADrainGoesOnWhenTheProxyReturns(t *testing.T) {
	e := newReadyEnv(t)
	e.startJob()
	e.cluster.SetFault(ytproxy.Unavailable)
	e.beginStop()
	e.throughout(40, "the hook waits", func() bool { return !e.released() })
	e.cluster.SetFault(ytproxy.Healthy)
	e.finishStop(sidecar.Drained)
	e.expect(ytproxy.Report{History: ytproxy.History{Added: 1, Ended: 1}})
}

func TestAShortGracePeriodEndsTheDrainAndSaysSo(t *testing.T) {
	e := newEnv(t)
	e.config.Grace = 40 * time.Second
	e.startPod()
	e.until("the node takes a job", e.startJob)
	e.stopPod("nearly over")
	e.awaitComplaint(sidecar.DrainFailed, "jobs may still run")
	if left := e.cluster.Report(address).Requests; len(left) > 0 {
		t.Errorf("the next pod, which may have no sidecar, finds %+v", left)
	}
}

func TestANodeThatNeverRegisteredStopsAtOnce(t *testing.T) {
	for name, start := range map[string]func(*testEnv){
		"no route":   (*testEnv).startPod,
		"no process": func(e *testEnv) { e.config.Dir = e.TempDir(); e.startSidecar() },
	} {
		e := newEnv(t)
		e.cluster.SetFault(ytproxy.NoRoute)
		start(e)
		e.stopPod(sidecar.Drained)
		if took := e.seconds.Load(); took > 2 {
			t.Errorf("%s: it took %d s", name, took)
		}
	}
}

func TestACrashedNodesRecordGoesWithoutAHook(t *testing.T) {
	e := newReadyEnv(t)
	e.cluster.Exit(address)
	e.terminated = true
	e.until("the sidecar exits", func() bool { return e.exited })
	e.expect(ytproxy.Report{})
}
