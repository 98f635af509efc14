package e2e

import (
	"errors"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

func mergePatch(patch string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(patch))
}

func agentReachesOnlyItsOwnObjects(e *testEnv) {
	w := e.createReadyFixtures()[0]
	_, creds := e.hubCredentials(eu1)
	c, ctx := e.agentClient(creds), e.ctx
	own, other := names.ClusterNamespace(eu1), names.ClusterNamespace(eu2)
	account := func(namespace string) *corev1.ServiceAccount {
		return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: names.Agent}}
	}
	e.Must(c.List(ctx, &v1alpha1.BundleList{}, client.InNamespace(own)), c.List(ctx, &corev1.SecretList{}, client.InNamespace(own)))

	const silentForEver = `{"status":{"conditions":[{"type":"Ready","status":"Unknown","reason":"Silent","message":"","lastTransitionTime":"2999-01-01T00:00:00Z"}]}}`
	for what, err := range map[string]error{
		"list all Bundles":            c.List(ctx, &v1alpha1.BundleList{}),
		"list another's Bundles":      c.List(ctx, &v1alpha1.BundleList{}, client.InNamespace(other)),
		"list another's Secrets":      c.List(ctx, &corev1.SecretList{}, client.InNamespace(other)),
		"list another's Leases":       c.List(ctx, &coordinationv1.LeaseList{}, client.InNamespace(other)),
		"list the hub's Secrets":      c.List(ctx, &corev1.SecretList{}, client.InNamespace(names.HubNamespace)),
		"list a tenant's Secrets":     c.List(ctx, &corev1.SecretList{}, client.InNamespace(e.ns)),
		"list the RemoteClusters":     c.List(ctx, &v1alpha1.RemoteClusterList{}),
		"read another RemoteCluster":  c.Get(ctx, client.ObjectKey{Name: eu2}, &v1alpha1.RemoteCluster{}),
		"read a workload":             c.Get(ctx, e.key(w.name), w.object()),
		"report on another's Bundle":  c.Status().Patch(ctx, w.bundle(eu2), mergePatch(`{"status":{"ready":false}}`)),
		"report on another cluster":   c.Status().Patch(ctx, e.cluster(eu2), mergePatch(`{"status":{"nodes":9}}`)),
		"renew another's Lease":       c.Patch(ctx, e.lease(eu2), mergePatch(`{"spec":{"holderIdentity":"x"}}`)),
		"get another's token":         c.SubResource("token").Create(ctx, account(other), &authenticationv1.TokenRequest{}),
		"label itself":                c.Patch(ctx, e.cluster(eu1), mergePatch(`{"metadata":{"labels":{"region":"us"}}}`)),
		"change its taints":           c.Patch(ctx, e.cluster(eu1), mergePatch(`{"spec":{"taints":[]}}`)),
		"change its own Bundle":       c.Patch(ctx, w.bundle(eu1), mergePatch(`{"spec":{"replicas":9}}`)),
		"delete its own Bundle":       c.Delete(ctx, w.bundle(eu1)),
		"judge its own health":        c.Status().Patch(ctx, e.cluster(eu1), mergePatch(silentForEver)),
		"drop the hub's verdict":      c.Status().Patch(ctx, e.cluster(eu1), mergePatch(`{"status":null}`)),
		"list its own removals":       c.Status().Patch(ctx, e.cluster(eu1), mergePatch(`{"status":{"pendingRemovalCount":3}}`)),
		"speak for push mode":         c.Status().Patch(ctx, e.cluster(eu1), mergePatch(`{"status":{"pushReason":"LeaseHeld"}}`)),
		"hold up its own revocation":  c.Patch(ctx, e.lease(eu1), mergePatch(`{"metadata":{"finalizers":["example.com/stay"]}}`)),
		"hide its Lease from the hub": c.Patch(ctx, e.lease(eu1), mergePatch(`{"metadata":{"labels":null}}`)),
	} {
		if !apierrors.IsForbidden(err) {
			e.Errorf("asked to %s, the hub returned %v", what, err)
		}
	}

	// A write to the status can't change the labels or the spec.
	e.Must(c.Status().Patch(ctx, e.cluster(eu1), mergePatch(`{"metadata":{"labels":{"region":"us"}},"spec":{"autoscaled":true}}`)))
	e.Must(c.Status().Patch(ctx, w.bundle(eu1), mergePatch(`{"spec":{"replicas":9}}`)))
	e.Must(check.Equal(e.cluster(eu1).Labels["region"], "eu"), check.Equal(e.cluster(eu1).Spec.Autoscaled, false), check.Equal(w.bundle(eu1).Spec.Replicas, 2))
}

func badReportHarmsNothing(e *testEnv) {
	workloads := e.createReadyFixtures()
	w, verify := workloads[0], e.expectSamePods(workloads...)
	_, creds := e.hubCredentials(eu1)
	c := e.agentClient(creds)

	// The test reports as eu-1's agent. The cluster stays live meanwhile.
	e.patch(e.hub, e.cluster(eu1), "{spec: {heartbeatSeconds: 600}}")
	e.Cleanup(func() {
		e.patch(e.hub, e.cluster(eu1), "{spec: {heartbeatSeconds: 2}}")
		e.heal(eu1)
	})
	e.stop(e.fleet.Spoke(eu1).Agent)

	for _, status := range []string{
		`{"readyReplicas":-1}`, `{"replicas":2147483647}`, `{"readyReplicas":1.0000000001}`,
		`{"podStatuses":[{"name":"a","ready":true,"restarts":2147483648}]}`,
		`{"held":{"token":"a","replicas":1,"issuedAt":"2026-01-01T00:00:00Z"}}`,
		fmt.Sprintf(`{"problems":[{"reason":"a","count":1,"message":%q}]}`, strings.Repeat("a", 1<<20)),
	} {
		if err := c.Status().Patch(e.ctx, w.bundle(eu1), mergePatch(`{"status":`+status+`}`)); !apierrors.IsInvalid(err) {
			e.Errorf("the report %.80s got %.200v", status, err)
		}
	}

	const escapes = `\u001b[2J\u009b1m\u0007\r\u202eevil`
	e.Must(c.Status().Patch(e.ctx, e.cluster(eu1), mergePatch(`{"status":{"version":"`+escapes+`","agentVersion":"`+escapes+`","nodes":2147483647,
		"orphanCount":2147483647,"free":{"milliCPU":9223372036854775807,"pods":9223372036854775807},"counted":"`+escapes+`=-1"}}`)))
	e.Must(c.Status().Patch(e.ctx, w.bundle(eu1), mergePatch(strings.ReplaceAll(`{"status":{"ready":false,"replicas":1,"readyReplicas":1000000,
		"problems":[{"reason":"@","count":1000000,"pod":"@","message":"@`+strings.Repeat("é", 480)+`"},{"reason":"","count":1}],
		"resources":[{"apiVersion":"@","kind":"@","name":"@","uid":"@"}],"serviceStatuses":[{"name":"@","ready":false,"address":"@"}],
		"podStatuses":[{"name":"@","ready":false,"node":"@","reason":"@","message":"@"}]}}`, "@", escapes))))
	w.await("passes the report on", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(check.Equal(len(status.Problems), 2), check.Equal(status.ReadyReplicas, 3))
	})
	for _, command := range []string{
		"flotilla status", "flotilla status runner/web -o wide", "flotilla status runner/web -o yaml", "flotilla clusters -o wide",
		"flotilla clusters -o json", "flotilla orphans", "flotilla version", "get runner web -o jsonpath={.status.problems[*].message}", "get events",
	} {
		if out := e.kubectl(strings.Fields(command)...); strings.ContainsAny(out, "\x1b\u009b\a\r\u202e") {
			e.Errorf("%s prints control characters: %q", command, out)
		}
	}

	e.create("Runner", "later", "image: v1, placement: {clusterNames: [eu-2]}").awaitReady(shares{eu2: 1})
	verify()
}
