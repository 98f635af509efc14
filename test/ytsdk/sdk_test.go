// Package ytsdk checks the double in test/ytproxy with YTsaurus' own client. It is a module of its own, which
// keeps that client's dependencies out of Flotilla's.
package ytsdk

import (
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"go.ytsaurus.tech/yt/go/ypath"
	"go.ytsaurus.tech/yt/go/yson"
	"go.ytsaurus.tech/yt/go/yt"
	"go.ytsaurus.tech/yt/go/yt/ythttp"
	"go.ytsaurus.tech/yt/go/yterrors"

	"github.com/flotilla-fleet/flotilla/test/ytproxy"
)

const (
	address = "n.example:9029"
	nodes   = ypath.Path("//sys/cluster_nodes")
	node    = nodes + "/" + address
)

type testEnv struct {
	*ytproxy.Cluster
	client  yt.Client
	seconds atomic.Int64
}

// newEnv has one node, which has just registered.
func newEnv(t *testing.T) *testEnv {
	t.Helper()
	e := &testEnv{}
	e.Cluster = ytproxy.New(ytproxy.Options{
		Now: func() time.Time { return time.Unix(e.seconds.Load(), 0) }, Users: map[string]string{"token": "robot"},
	})
	server := httptest.NewServer(e.Cluster)
	t.Cleanup(server.Close)
	var err error
	e.client, err = ythttp.NewClient(&yt.Config{Proxy: server.Listener.Addr().String(), Token: "token", DisableProxyDiscovery: true})
	must(t, err)
	t.Cleanup(e.client.Stop)
	e.Start(address)
	e.seconds.Add(5)
	return e
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheSDKDrainsAndRemovesANode(t *testing.T) {
	e, ctx := newEnv(t), t.Context()
	var listed []struct {
		Address string `yson:",value"`
		State   string `yson:"state,attr"`
	}
	must(t, e.client.ListNode(ctx, nodes, &listed, &yt.ListNodeOptions{Attributes: []string{"state"}}))
	if len(listed) != 1 || listed[0].Address != address || listed[0].State != "online" {
		t.Fatalf("listed %+v", listed)
	}

	e.StartJob(address, time.Hour)
	added, err := e.client.AddMaintenance(ctx, yt.MaintenanceComponentClusterNode, address, yt.MaintenanceTypeDisableSchedulerJobs, "why", nil)
	must(t, err)
	e.seconds.Add(30)
	var record struct {
		Registered yson.Time                    `yson:"register_time"`
		Usage      map[string]int               `yson:"resource_usage"`
		Requests   map[string]map[string]string `yson:"maintenance_requests"`
	}
	must(t, e.client.GetNode(ctx, node.Attrs(), &record, &yt.GetNodeOptions{Attributes: []string{"register_time", "resource_usage", "maintenance_requests"}}))
	if q := record.Requests[added.ID.String()]; q["user"] != "robot" || q["comment"] != "why" || record.Usage["user_slots"] != 1 || time.Time(record.Registered).Unix() != 5 {
		t.Fatalf("after adding %s: %+v", added.ID, record)
	}
	removed, err := e.client.RemoveMaintenance(ctx, yt.MaintenanceComponentClusterNode, address, &yt.RemoveMaintenanceOptions{IDs: []yt.MaintenanceID{added.ID}, Mine: new(true)})
	if err != nil || removed.DisableSchedulerJobsCounts != 1 {
		t.Fatalf("removed %+v: %v", removed, err)
	}

	if e.client.RemoveNode(ctx, node, nil) == nil {
		t.Fatal("an online record was removed")
	}
	e.Exit(address)
	e.seconds.Add(31)
	must(t, e.client.RemoveNode(ctx, node, nil))
	if exists, err := e.client.NodeExists(ctx, node, nil); exists || err != nil {
		t.Errorf("the record exists: %t, %v", exists, err)
	}
}

func TestClearingTheFlagRemovesAnAdministratorsRequest(t *testing.T) {
	e := newEnv(t)
	e.AddRequest(address, ytproxy.Request{Type: "disable_scheduler_jobs", User: "admin"})
	must(t, e.client.SetNode(t.Context(), node.Attr("disable_scheduler_jobs"), false, nil))
	if left := e.Report(address).Requests; len(left) > 0 {
		t.Errorf("%+v is left", left)
	}
}

func TestTheSDKFindsTheErrorCodes(t *testing.T) {
	e, ctx := newEnv(t), t.Context()
	var state string
	if err := e.client.GetNode(ctx, nodes.Child("other:1").Attr("state"), &state, nil); !yterrors.ContainsResolveError(err) {
		t.Errorf("a missing path: %v", err)
	}
	_, err := e.client.AddMaintenance(ctx, yt.MaintenanceComponentClusterNode, "other:1", yt.MaintenanceTypeBan, "why", nil)
	if !yterrors.ContainsErrorCode(err, yterrors.CodeGeneric) || yterrors.ContainsResolveError(err) {
		t.Errorf("an unknown address: %v", err)
	}
	for fault, code := range map[ytproxy.Fault]yterrors.ErrorCode{ytproxy.WritesDenied: yterrors.CodeAuthorizationError, ytproxy.TokensRevoked: 111} {
		e.SetFault(fault)
		if err := e.client.RemoveNode(ctx, node, nil); !yterrors.ContainsErrorCode(err, code) {
			t.Errorf("%s: %v", fault, err)
		}
	}
}
