package ytproxy

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

const (
	address = "n:9029"
	path    = "//sys/cluster_nodes/" + address
	target  = `"component": "cluster_node", "address": "` + address + `"`
	disable = `{` + target + `, "type": "disable_scheduler_jobs", "comment": "c"}`
)

type testEnv struct {
	*Cluster
	t     *testing.T
	now   time.Time
	token string
}

// newEnv has one node, which has just registered.
func newEnv(t *testing.T) *testEnv {
	e := &testEnv{t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), token: "r"}
	e.Cluster = New(Options{Now: func() time.Time { return e.now }, Users: map[string]string{"r": "robot"}})
	e.Start(address)
	e.wait(5)
	return e
}

func (e *testEnv) wait(seconds int) { e.now = e.now.Add(time.Duration(seconds) * time.Second) }

// expect runs a command, and checks its status and parts of its answer.
func (e *testEnv) expect(command, parameters string, status int, parts ...string) http.Header {
	e.t.Helper()
	r := httptest.NewRequestWithContext(e.t.Context(), commands["/api/v4/"+command].method, "/api/v4/"+command, http.NoBody)
	r.Header.Set("Authorization", "OAuth "+e.token)
	r.Header.Set("X-YT-Parameters", parameters)
	w := httptest.NewRecorder()
	e.ServeHTTP(w, r)
	for _, part := range append(parts, "") {
		if w.Code != status || !strings.Contains(w.Body.String(), part) {
			e.t.Fatalf("%s %s: got %d %s, want %d with %s", command, parameters, w.Code, w.Body, status, part)
		}
	}
	return w.Header()
}

func (e *testEnv) expectAttribute(name, value string) {
	e.t.Helper()
	e.expect("get", `{"path": "`+path+`/@`+name+`"}`, http.StatusOK, `{"value":`+value+`}`)
}

func (e *testEnv) expectTakesJobs(want bool) {
	e.t.Helper()
	if got := e.StartJob(address, time.Hour); got != want {
		e.t.Fatalf("the node takes a job: %t", got)
	}
}

func TestANodeLearnsOfTheFlagAtItsNextHeartbeat(t *testing.T) {
	e := newEnv(t)
	e.expect("add_maintenance", disable, http.StatusOK, `{"id":"`)
	e.expectAttribute("disable_scheduler_jobs", "true")
	e.wait(29)
	e.expectTakesJobs(true)
	e.wait(1)
	e.expectTakesJobs(false)
	for _, step := range []struct {
		seconds int
		ended   int
	}{{59, 0}, {1, 1}} {
		if e.wait(step.seconds); e.Report(address).Ended != step.ended {
			t.Errorf("a job gets one minute, but at %s: %+v", e.now, e.Report(address))
		}
	}
}

func TestUserSlotsAreAHeartbeatOld(t *testing.T) {
	e := newEnv(t)
	e.StartJob(address, 31*time.Second)
	e.wait(29)
	e.expectAttribute("resource_usage/user_slots", "0")
	e.wait(30)
	e.expectAttribute("resource_usage/user_slots", "1")
	e.wait(1)
	e.expectAttribute("resource_usage/user_slots", "0")
}

func TestOnlineLingersAfterTheProcessDies(t *testing.T) {
	e := newEnv(t)
	e.Exit(address)
	e.wait(29)
	e.expectAttribute("state", `"online"`)
	e.wait(1)
	e.expectAttribute("state", `"being_disposed"`)
	e.wait(1)
	e.expectAttribute("state", `"offline"`)
}

func TestANewProcessEjectsTheOldOneBeforeItRegisters(t *testing.T) {
	e := newEnv(t)
	e.Start(address)
	e.wait(4)
	e.expectAttribute("register_time", `"2030-01-01T00:00:05.000000Z"`)
	e.wait(1)
	e.expectAttribute("state", `"being_disposed"`)
	e.wait(1)
	e.expectAttribute("register_time", `"2030-01-01T00:00:11.000000Z"`)
}

func TestSomeAttributesAreAbsentWhileOffline(t *testing.T) {
	e := newEnv(t)
	e.Exit(address)
	e.wait(31)
	e.expect("get", `{"path": "`+path+`/@resource_usage/user_slots"}`, http.StatusBadRequest, `"code":500`)
	e.expect("get", `{"path": "`+path+`", "attributes": ["state", "register_time"]}`, http.StatusOK, `{"$attributes":{"state":"offline"},"$value":null}`)
}

func TestEachCallAddsAnotherRequest(t *testing.T) {
	e := newEnv(t)
	e.AddRequest(address, Request{Type: "disable_scheduler_jobs", User: "admin"})
	e.expect("add_maintenance", disable, http.StatusOK)
	e.expect("add_maintenance", disable, http.StatusOK)
	e.expect("remove_maintenance", `{`+target+`, "mine": true}`, http.StatusOK, `{"disable_scheduler_jobs":2}`)
	e.expect("remove_maintenance", `{`+target+`, "mine": true}`, http.StatusOK, `{}`)
	for _, refused := range []string{``, `, "ids": []`, `, "id": "a", "ids": ["a"]`, `, "mine": true, "user": "u"`, `, "all": true, "mine": true`} {
		e.expect("remove_maintenance", `{`+target+refused+`}`, http.StatusBadRequest, "filters")
	}
	e.expectAttribute("disable_scheduler_jobs", "true")
}

func TestRequestsOutliveARestart(t *testing.T) {
	e := newEnv(t)
	e.expect("add_maintenance", disable, http.StatusOK)
	e.Start(address)
	e.wait(60)
	e.expectAttribute("state", `"online"`)
	e.expectTakesJobs(false)
	e.expect("remove_maintenance", `{`+target+`, "all": true}`, http.StatusOK)
	e.wait(30)
	e.expectTakesJobs(true)
}

func TestAFailedCommandIs400WithANestedCode(t *testing.T) {
	e := newEnv(t)
	header := e.expect("get", `{"path": "//sys/cluster_nodes/other:1"}`, http.StatusBadRequest, `{"code":1,`, `"inner_errors":[{"code":500,`)
	if got := header.Get("X-YT-Error"); !strings.Contains(got, `"code":500`) {
		t.Errorf("X-YT-Error is %q", got)
	}
	e.SetFault(WritesDenied)
	e.expect("add_maintenance", disable, http.StatusBadRequest, `"inner_errors":[{"code":901,`)
}

func TestAnUnknownAddressHasTheGenericCode(t *testing.T) {
	newEnv(t).expect("add_maintenance", strings.Replace(disable, address, "other:1", 1), http.StatusBadRequest, `"inner_errors":[{"code":1,`, `"address":"other:1"`)
}

func TestAWrongTokenIs401AndABannedProxy503(t *testing.T) {
	e := newEnv(t)
	e.token = "wrong"
	e.expect("exists", `{"path": "`+path+`"}`, http.StatusUnauthorized, `"code":111`)
	e.SetFault(Unavailable)
	if got := e.expect("exists", `{"path": "`+path+`"}`, http.StatusServiceUnavailable, `"code":2100`).Get("Retry-After"); got != "60" {
		t.Errorf("Retry-After is %q", got)
	}
}

func TestOnlyAnOfflineRecordCanBeRemoved(t *testing.T) {
	e := newEnv(t)
	e.Exit(address)
	for _, seconds := range []int{30, 1} {
		e.expect("remove", `{"path": "`+path+`"}`, http.StatusBadRequest, "not offline")
		e.wait(seconds)
	}
	e.expect("remove", `{"path": "`+path+`"}`, http.StatusOK)
	e.expect("exists", `{"path": "`+path+`"}`, http.StatusOK, "false")
	e.expect("remove", `{"path": "`+path+`"}`, http.StatusBadRequest, `"code":500`)
	e.expect("remove", `{"path": "`+path+`", "force": true}`, http.StatusOK)
}
