package e2e

import (
	"encoding/json"
	"errors"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/cli/install"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

const renewal = "flotilla.dev/renewal"

// awaitRenewal waits until eu-1's agent has a token of its own other than old, and uses it for heartbeats.
func (e *testEnv) awaitRenewal(m *hubProxy, old string) (token string) {
	e.Helper()
	e.Eventually("a heartbeat has a new token", func() error {
		secret, creds := e.hubCredentials(eu1)
		var next struct{ Due time.Time }
		if token = creds.Token; token == old || m.token.Load() != token || json.Unmarshal([]byte(secret.Annotations[renewal]), &next) != nil {
			return errors.New("not yet")
		}
		const third = 10 * 24 * time.Hour
		return check.Equal(time.Until(next.Due).Round(time.Hour), third)
	})
	return token
}

func tokensRotateUnderOpenWatches(e *testEnv) {
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	log := e.logOf(e.fleet.Spoke(eu1).Agent)
	verify, m := e.expectPodsSurvive(w), e.joinThroughProxy()
	token, watches := e.awaitRenewal(m, ""), m.watches.Load()
	for range 2 {
		// With no record of when its token is due, an agent renews it at once.
		secret, _ := e.hubCredentials(eu1)
		e.patch(e.spoke(eu1), secret, "{metadata: {annotations: {"+renewal+": null}}}")
		token = e.awaitRenewal(m, token)
	}
	w.edit("replicas: 2")
	w.awaitReady(shares{eu1: 2})
	e.Must(check.Equal(m.watches.Load(), watches))
	verify()

	if strings.Contains(log(), token) {
		e.Error("the agent logged its token")
	}
}

func inviteReplacesAnExpiredToken(e *testEnv) {
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	verify, agent := e.expectSamePods(w), e.fleet.Spoke(eu1).Agent

	e.stop(agent)
	secret, creds := e.hubCredentials(eu1)
	var err error
	creds.Token, err = e.fleet.Hub.Backdate(creds.Token, time.Second)
	e.Must(err, e.agentClient(creds).Get(e.ctx, client.ObjectKey{Name: eu1}, &v1alpha1.RemoteCluster{}))
	creds.Token, err = e.fleet.Hub.Backdate(creds.Token, 31*24*time.Hour)
	secret.Data = creds.Data()
	log := e.logOf(agent)
	e.Must(err, e.spoke(eu1).Update(e.ctx, secret), agent.Start(e.ctx))
	e.Eventually("the agent says why", func() error { return check.Contains(log(), "has expired", "invite") })
	e.awaitSilent(eu1)

	_, err = e.fleet.Kubectl(e.ctx, e.plugin(e.joinArgs("invite", eu1)...), "apply", "--context", eu1, "-f", "-")
	e.Must(err)
	e.awaitLive(eu1)
	w.awaitReady(shares{eu1: 1})
	verify()
}

func longLivedTokenIsKeptUntilTakenBack(e *testEnv) {
	awaitOutage := func(want string) {
		e.Helper()
		e.Eventually("the hub shows the token", func() error {
			return check.Contains(e.plugin("clusters", eu1, "-o", "wide"), "MAX OUTAGE", " "+want+" ")
		})
	}
	awaitOutage("20d")
	e.plugin(e.joinArgs("join", eu1, "--long-lived-token")...)
	awaitOutage("any")
	_, first := e.hubCredentials(eu1)
	e.rejoin(eu1)
	_, kept := e.hubCredentials(eu1)
	e.Must(check.Equal(kept.Token == first.Token, true), check.Equal(e.cluster(eu1).Status.Token, &v1alpha1.TokenReport{LongLived: true}))

	e.plugin(e.joinArgs("join", eu1, "--long-lived-token=false")...)
	awaitOutage("20d")
	e.Eventually("the long-lived token is revoked", func() error {
		return check.Equal(apierrors.IsUnauthorized(e.agentClient(first).Get(e.ctx, client.ObjectKey{Name: eu1}, &v1alpha1.RemoteCluster{})), true)
	})
}

// casRotate rotates the hub's CA under eu-1's agent, and eu-2's CA under the hub, which serves eu-2 in push mode.
func casRotate(e *testEnv) {
	hub, pulled, pushed := e.fleet.Hub, e.fleet.Spoke(eu1), e.fleet.Spoke(eu2)
	w := e.create("Runner", "w", noFailover+"image: v1, replicas: 4")
	w.awaitReady(bothSpokes)
	verify := e.expectPodsSurvive(w)

	// The test's own configs trust both CAs, so join with only the first.
	options := pulled.JoinOptions()
	options.HubCA, _ = hub.CAs()
	e.Must(pulled.Join(e.ctx, options))
	firstOnly := rest.CopyConfig(pushed.Config)
	firstOnly.CAData, _ = pushed.CAs()
	e.Must(pushed.Agent.Stop(), install.JoinPush(e.ctx, hub.Config, firstOnly, "", install.JoinOptions{Name: eu2}))
	e.awaitServed(eu2)

	rotating := map[*fleet.Cluster]func() []byte{
		&hub.Cluster: func() []byte {
			_, creds := e.hubCredentials(eu1)
			return creds.CA
		},
		&pushed.Cluster: func() []byte {
			creds, err := credentials.ToSpoke{}.Read(e.kubeconfigSecret(eu2))
			e.Must(err)
			return creds.Config.CAData
		},
	}
	publish := func(choose func(first, next []byte) string) {
		for c := range rotating {
			e.Must(c.PublishCAs([]byte(choose(c.CAs()))))
		}
		for c, trusted := range rotating {
			e.Eventually("the CAs of "+c.Name+" are followed", func() error { return check.Equal(string(trusted()), choose(c.CAs())) })
		}
	}

	publish(func(first, next []byte) string { return string(first) + string(next) })
	for _, name := range []string{eu1, eu2} {
		e.Eventually("the hub shows both CAs", func() error { return check.Equal(len(e.cluster(name).Status.TrustedCAs), 2) })
	}
	e.Must(hub.ServeUnderNextCA(e.ctx), pushed.ServeUnderNextCA(e.ctx))
	publish(func(_, next []byte) string { return string(next) })
	// A restored cluster publishes an outdated list at first. That mustn't cost the CA that is in use.
	first, next := hub.CAs()
	e.Must(hub.PublishCAs(first))
	e.Eventually("the agent trusts both", func() error { return check.Equal(string(rotating[&hub.Cluster]()), string(next)+string(first)) })
	e.Must(hub.PublishCAs(next))
	w.edit("replicas: 6")
	w.awaitReady(shares{eu1: 3, eu2: 3})
	verify()
	e.rejoin(eu1, eu2)
}
