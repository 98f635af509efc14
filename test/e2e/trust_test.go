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
	"github.com/flotilla-fleet/flotilla/internal/names"
)

func merge(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }

func agentKeepsToItsOwn(s *story) {
	w := s.settledEstate()[0]
	_, access := s.access(eu1)
	c, ctx := s.asAgent(access), s.ctx
	own, other := names.ClusterNamespace(eu1), names.ClusterNamespace(eu2)
	account := func(namespace string) *corev1.ServiceAccount {
		return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: names.Agent}}
	}
	s.must(errors.Join(c.List(ctx, &v1alpha1.BundleList{}, client.InNamespace(own)), c.List(ctx, &corev1.SecretList{}, client.InNamespace(own))))

	const silentForEver = `{"status":{"conditions":[{"type":"Ready","status":"Unknown","reason":"Silent","message":"","lastTransitionTime":"2999-01-01T00:00:00Z"}]}}`
	for what, err := range map[string]error{
		"list all Bundles":            c.List(ctx, &v1alpha1.BundleList{}),
		"list another's Bundles":      c.List(ctx, &v1alpha1.BundleList{}, client.InNamespace(other)),
		"list another's Secrets":      c.List(ctx, &corev1.SecretList{}, client.InNamespace(other)),
		"list another's Leases":       c.List(ctx, &coordinationv1.LeaseList{}, client.InNamespace(other)),
		"list the hub's Secrets":      c.List(ctx, &corev1.SecretList{}, client.InNamespace(names.HubNamespace)),
		"list a tenant's Secrets":     c.List(ctx, &corev1.SecretList{}, client.InNamespace(s.ns)),
		"list the RemoteClusters":     c.List(ctx, &v1alpha1.RemoteClusterList{}),
		"read another RemoteCluster":  c.Get(ctx, client.ObjectKey{Name: eu2}, &v1alpha1.RemoteCluster{}),
		"read a workload":             c.Get(ctx, s.key(w.name), w.object()),
		"report on another's Bundle":  c.Status().Patch(ctx, w.bundle(eu2), merge(`{"status":{"ready":false}}`)),
		"report on another cluster":   c.Status().Patch(ctx, s.cluster(eu2), merge(`{"status":{"nodes":9}}`)),
		"beat for another":            c.Patch(ctx, s.lease(eu2), merge(`{"spec":{"holderIdentity":"x"}}`)),
		"get another's token":         c.SubResource("token").Create(ctx, account(other), &authenticationv1.TokenRequest{}),
		"label itself":                c.Patch(ctx, s.cluster(eu1), merge(`{"metadata":{"labels":{"region":"us"}}}`)),
		"change its taints":           c.Patch(ctx, s.cluster(eu1), merge(`{"spec":{"taints":[]}}`)),
		"change its own order":        c.Patch(ctx, w.bundle(eu1), merge(`{"spec":{"replicas":9}}`)),
		"delete its own order":        c.Delete(ctx, w.bundle(eu1)),
		"judge its own health":        c.Status().Patch(ctx, s.cluster(eu1), merge(silentForEver)),
		"drop the hub's verdict":      c.Status().Patch(ctx, s.cluster(eu1), merge(`{"status":null}`)),
		"list its own removals":       c.Status().Patch(ctx, s.cluster(eu1), merge(`{"status":{"pendingRemovalCount":3}}`)),
		"speak for push mode":         c.Status().Patch(ctx, s.cluster(eu1), merge(`{"status":{"pushReason":"LeaseHeld"}}`)),
		"hold up its own revocation":  c.Patch(ctx, s.lease(eu1), merge(`{"metadata":{"finalizers":["example.com/stay"]}}`)),
		"hide its Lease from the hub": c.Patch(ctx, s.lease(eu1), merge(`{"metadata":{"labels":null}}`)),
	} {
		if !apierrors.IsForbidden(err) {
			s.Errorf("asked to %s, the hub answered %v", what, err)
		}
	}

	// What a write to a status says of the rest is ignored.
	s.must(c.Status().Patch(ctx, s.cluster(eu1), merge(`{"metadata":{"labels":{"region":"us"}},"spec":{"autoscaled":true}}`)))
	s.must(c.Status().Patch(ctx, w.bundle(eu1), merge(`{"spec":{"replicas":9}}`)))
	s.must(errors.Join(equal(s.cluster(eu1).Labels["region"], "eu"), equal(s.cluster(eu1).Spec.Autoscaled, false), equal(w.bundle(eu1).Spec.Replicas, 2)))
}

func badReportHarmsNothing(s *story) {
	workloads := s.settledEstate()
	w, check := workloads[0], s.undisturbed(workloads...)
	_, access := s.access(eu1)
	c := s.asAgent(access)

	// The test speaks for eu-1, which stays live meanwhile.
	s.patch(s.hub, s.cluster(eu1), "{spec: {heartbeatSeconds: 600}}")
	s.Cleanup(func() {
		s.patch(s.hub, s.cluster(eu1), "{spec: {heartbeatSeconds: 2}}")
		s.heal(eu1)
	})
	s.stop(s.fleet.Spoke(eu1).Agent)

	for _, status := range []string{
		`{"readyReplicas":-1}`, `{"replicas":2147483647}`, `{"readyReplicas":1.0000000001}`,
		`{"podStatuses":[{"name":"a","ready":true,"restarts":2147483648}]}`,
		`{"held":{"token":"a","replicas":1,"issuedAt":"2026-01-01T00:00:00Z"}}`,
		fmt.Sprintf(`{"problems":[{"reason":"a","count":1,"message":%q}]}`, strings.Repeat("a", 1<<20)),
	} {
		if err := c.Status().Patch(s.ctx, w.bundle(eu1), merge(`{"status":`+status+`}`)); !apierrors.IsInvalid(err) {
			s.Errorf("the report %.80s got %.200v", status, err)
		}
	}

	const escapes = `\u001b[2J\u009b1m\u0007\r\u202eevil`
	s.must(c.Status().Patch(s.ctx, s.cluster(eu1), merge(`{"status":{"version":"`+escapes+`","agentVersion":"`+escapes+`","nodes":2147483647,
		"orphanCount":2147483647,"free":{"milliCPU":9223372036854775807,"pods":9223372036854775807},"counted":"`+escapes+`=-1"}}`)))
	s.must(c.Status().Patch(s.ctx, w.bundle(eu1), merge(strings.ReplaceAll(`{"status":{"ready":false,"replicas":1,"readyReplicas":1000000,
		"problems":[{"reason":"@","count":1000000,"pod":"@","message":"@`+strings.Repeat("é", 480)+`"},{"reason":"","count":1}],
		"resources":[{"apiVersion":"@","kind":"@","name":"@","uid":"@"}],"serviceStatuses":[{"name":"@","ready":false,"address":"@"}],
		"podStatuses":[{"name":"@","ready":false,"node":"@","reason":"@","message":"@"}]}}`, "@", escapes))))
	w.await("passes the report on", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(equal(len(status.Problems), 2), equal(status.ReadyReplicas, 3))
	})
	for _, command := range []string{
		"flotilla status", "flotilla status runner/web -o wide", "flotilla status runner/web -o yaml", "flotilla clusters -o wide",
		"flotilla clusters -o json", "flotilla orphans", "flotilla version", "get runner web -o jsonpath={.status.problems[*].message}", "get events",
	} {
		if out := s.kubectl(strings.Fields(command)...); strings.ContainsAny(out, "\x1b\u009b\a\r\u202e") {
			s.Errorf("%s prints control characters: %q", command, out)
		}
	}

	s.create("Runner", "later", "image: v1, placement: {clusterNames: [eu-2]}").awaitReady(shares{eu2: 1})
	check()
}
