package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/internal/cli/install"
)

func init() { register(joinCommand) }

// registrationFlags describe a cluster and its agent, for join and invite.
type registrationFlags struct {
	install.JoinOptions

	caFile, proxy, namespaceLabels  string
	manifests, logs, longLivedToken bool
}

func (j *registrationFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringToStringVar(&j.Labels, "labels", nil, "Cluster labels, as `key=value,...`")
	flags.StringVar(&j.HubURL, "hub-url", "", "The hub's `URL`, for the agent")
	flags.StringVar(&j.caFile, "hub-ca", "", "A PEM `file` with the hub's CA")
	flags.StringVar(&j.HubServerName, "hub-tls-server-name", "", "The `name` in the hub's certificate")
	flags.StringVar(&j.proxy, "hub-proxy", "", "The `URL` of a proxy through which the agent dials the hub; \"\" removes it")
	flags.BoolVar(&j.longLivedToken, "long-lived-token", false, "Use a token that never expires; =false takes that back")
	flags.BoolVar(&j.SkipHubCheck, "skip-hub-check", false, "Don't try --hub-url from here")
	flags.StringVar(&j.Image, "image", "", "The agent's `image`, if not the hub's")
	flags.StringSliceVar(&j.AllowNamespaces, "allow-namespaces", nil, "Existing `namespaces` that workloads may use, or \"*\"; for a new cluster, only default")
	flags.StringVar(&j.namespaceLabels, "namespace-labels", "", "Labels for the spoke's new namespaces, as `key=value,...`")
	flags.StringVar(&j.PrivilegedNamespaces, "privileged-namespaces", "", "A `selector` of hub namespaces that may run privileged pods, or \"*\"")
	flags.BoolVar(&j.manifests, "manifests", false, "Allow ManifestWorkloads there; =false takes that back")
	flags.BoolVar(&j.logs, "logs", false, "Let the hub's users read their pods' logs; =false takes that back")
	flags.Int32Var(&j.HeartbeatSeconds, "heartbeat-seconds", 0, "The `seconds` between heartbeats; 10 for a new cluster")
	flags.StringVar(&j.ClusterDomain, "cluster-domain", "", "The spoke's DNS `domain`; cluster.local for a new cluster")
	flags.BoolVar(&j.Replace, "replace", false, "Revoke the name's credentials, and give it to this cluster")
	flags.Lookup("labels").DefValue = ""
}

func (j *registrationFlags) check(cmd *cobra.Command) (err error) {
	if cmd.Flags().Changed("manifests") {
		j.Manifests = &j.manifests
	}
	if cmd.Flags().Changed("logs") {
		j.Logs = &j.logs
	}
	if cmd.Flags().Changed("hub-proxy") {
		j.HubProxy = &j.proxy
	}
	if cmd.Flags().Changed("long-lived-token") {
		j.LongLivedToken = &j.longLivedToken
	}
	if cmd.Flags().Changed("namespace-labels") {
		j.NamespaceLabels = &j.namespaceLabels
	}
	if j.caFile != "" {
		if j.HubCA, err = os.ReadFile(j.caFile); err != nil {
			return usageErrorf("invalid --hub-ca: %w", err)
		}
		if len(j.HubCA) == 0 {
			return usageErrorf("invalid --hub-ca: %s is empty", j.caFile)
		}
	}
	if err := j.Validate(); err != nil {
		return exitError{exitUsage, err}
	}
	return nil
}

// completeOneCluster is for a command whose only argument is a cluster.
func (a *app) completeOneCluster(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return completionsFor(nil, typed)
	}
	return a.completeClusters()(cmd, args, typed)
}

type joinFlags struct {
	registrationFlags

	spoke   spokeFlags
	waiting waitFlags

	push, ocm bool
	spokeURL  string
}

func joinCommand(a *app) *cobra.Command {
	var j joinFlags
	cmd := &cobra.Command{
		Use:     "join NAME --spoke-context CONTEXT",
		GroupID: groupSetUp,
		Short:   "Add a spoke to the fleet, or upgrade its agent",
		Long: `Register a cluster at the hub, install its agent and wait for it to be Ready.
It needs an administrator's rights on both sides.

It is safe to repeat: that upgrades the agent to the hub's image, gives it new
credentials, and keeps the settings that you don't give again.

The agent dials the hub at the address in your kubeconfig. If the spoke's pods
know the hub by another, give --hub-url.

With --push there is no agent: the hub dials the spoke and does the agent's
work. With --ocm, Open Cluster Management delivers the agent, so you need no
access to the spoke. Joining again in another mode restarts no pod.`,
		Example: `  # Join the cluster of context prod-eu, as eu-1
  kubectl flotilla join eu-1 --spoke-context prod-eu --labels region=eu

  # Take wrapped Helm charts, serve logs, and open an existing namespace
  kubectl flotilla join us --spoke-context us --manifests --logs \
    --allow-namespaces ci

  # Let worker pools and exec nodes run, from namespaces labelled trusted=true
  kubectl flotilla join eu-1 --spoke-context prod-eu \
    --privileged-namespaces trusted=true

  # Join from behind an egress proxy, with a token that outlasts any outage
  kubectl flotilla join dc-1 --spoke-context dc-1 --long-lived-token \
    --hub-proxy http://proxy.example.com:3128

  # Join a cluster that can't take an agent, and one that OCM manages
  kubectl flotilla join edge --spoke-context edge --push
  kubectl flotilla join cluster1 --ocm

  # Put a rebuilt cluster in the place of eu-1
  kubectl flotilla join eu-1 --spoke-context new-eu --replace`,
		Args:              exactlyOneArg("the cluster's name"),
		ValidArgsFunction: a.completeOneCluster,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := j.checkMode(cmd); err != nil {
				return err
			}
			j.Name, j.Progress = args[0], foldingWriter{a.ErrOut}
			if err := j.check(cmd); err != nil {
				return err
			}
			return j.waiting.withTimeout(cmd.Context(), func(ctx context.Context) error { return j.run(ctx, a) })
		},
	}
	j.addTo(cmd)
	j.spoke.addTo(a, cmd)
	cmd.Flags().BoolVar(&j.push, "push", false, "Let the hub serve the spoke")
	cmd.Flags().StringVar(&j.spokeURL, "spoke-url", "", "The spoke's `URL`, for --push")
	cmd.Flags().BoolVar(&j.ocm, "ocm", false, "Have OCM deliver the agent")
	j.waiting.addTo(cmd, "the cluster is Ready")
	return cmd
}

// checkMode refuses a flag that the chosen mode (agent, --push or --ocm) would ignore.
func (j *joinFlags) checkMode(cmd *cobra.Command) error {
	mode, ignored := "without --push", []string{"spoke-url"}
	switch {
	case j.push:
		mode, ignored = "with --push", []string{"ocm", "hub-url", "hub-ca", "hub-tls-server-name", "hub-proxy", "skip-hub-check", "image", "allow-namespaces"}
	case j.ocm:
		mode, ignored = "with --ocm", []string{"spoke-url", "spoke-context", "spoke-kubeconfig"}
	}
	for _, flag := range ignored {
		if cmd.Flags().Changed(flag) {
			return usageErrorf("--%s has no meaning %s", flag, mode)
		}
	}
	return nil
}

func (j *joinFlags) run(ctx context.Context, a *app) (err error) {
	var spoke *rest.Config
	if !j.ocm {
		if spoke, err = j.spoke.config(a); err != nil {
			return err
		}
	}
	hub, err := a.hubConfig()
	if err != nil {
		return err
	}
	switch {
	case j.push:
		err = install.JoinPush(ctx, hub, spoke, j.spokeURL, j.JoinOptions)
	case j.ocm:
		err = install.JoinOCM(ctx, hub, j.JoinOptions)
	default:
		err = install.Join(ctx, hub, spoke, j.JoinOptions)
	}
	if err != nil || !j.waiting.wait {
		return err
	}
	printLinef(a.ErrOut, "Waiting for the cluster's heartbeat")
	if j.push || j.ocm {
		err = install.WaitReady(ctx, hub, j.Name)
	} else {
		err = install.WaitJoined(ctx, hub, spoke, j.Name)
	}
	if err != nil {
		return err
	}
	printLinef(a.Out, "%s is Ready. See the fleet: kubectl flotilla clusters", j.Name)
	return nil
}
