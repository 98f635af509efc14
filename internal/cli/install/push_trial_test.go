package install

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestWhichPushJoinsNeedATrial(t *testing.T) {
	const ready, silent = metav1.ConditionTrue, metav1.ConditionUnknown
	agent := func(id string, status metav1.ConditionStatus) *v1alpha1.RemoteCluster {
		rc := &v1alpha1.RemoteCluster{Spec: v1alpha1.RemoteClusterSpec{ClusterID: id}}
		rc.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: status}}
		return rc
	}
	push := func(id string, status metav1.ConditionStatus, pushError string) *v1alpha1.RemoteCluster {
		rc := agent(id, status)
		rc.Spec.KubeconfigSecretRef, rc.Status.PushError = &v1alpha1.SecretReference{Name: "eu-1"}, pushError
		return rc
	}
	for name, c := range map[string]struct {
		rc                          *v1alpha1.RemoteCluster
		replace, sameEndpoint, want bool
	}{
		"a new name":                           {rc: nil, replace: true},
		"a working agent":                      {rc: agent("this", ready), want: true},
		"a silent agent":                       {rc: agent("this", silent)},
		"a silent agent, replaced":             {rc: agent("this", silent), replace: true, want: true},
		"served at that address":               {rc: push("this", ready, ""), replace: true, sameEndpoint: true},
		"served at another address":            {rc: push("this", ready, ""), want: true},
		"an agent still holds the Lease":       {rc: push("this", ready, "held"), sameEndpoint: true, want: true},
		"a broken push cluster, replaced":      {rc: push("this", silent, "refused"), replace: true},
		"another cluster at the same address":  {rc: push("other", ready, ""), replace: true, sameEndpoint: true, want: true},
		"another push cluster, that is silent": {rc: push("other", silent, "refused"), replace: true, want: true},
	} {
		if got := pushStateOf(c.rc, "this").needsTrial(c.replace, c.sameEndpoint); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
	if !pushStateOf(push("this", ready, "a timeout just now"), "this").usesAccount() {
		t.Error("--replace would revoke the token that a failed trial puts back")
	}
}

func TestAnIdleHubsOldStatusProvesNothing(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	const rc = `{"apiVersion":"flotilla.dev/v1alpha1","kind":"RemoteCluster","status":{"pushReason":"` + v1alpha1.PushLeaseHeld + `","pushError":"held"}}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case strings.HasSuffix(r.URL.Path, "/remoteclusters/eu-1"):
			_, _ = io.WriteString(w, rc)
		case strings.HasSuffix(r.URL.Path, "/remoteclusters"):
			_, _ = io.WriteString(w, `{"apiVersion":"flotilla.dev/v1alpha1","kind":"RemoteClusterList","items":[`+rc+`]}`)
		default:
			// The status has been read, and will never change. This saves waiting for that.
			giveUp()
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	config := &rest.Config{Host: server.URL}
	c, err := connect(config)
	must(t, err)
	op := operation{JoinOptions: JoinOptions{Name: "eu-1"}, hub: c, spoke: c}
	wantError(t, op.tryKubeconfig(ctx, config, pushState{secret: "eu-1"}, nil), "hasn't ended its earlier connection")
}
