package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// agentPod is what the agent's process takes from its Deployment. It is zero if the spoke should run no agent.
type agentPod struct {
	// account changes in a leave and a join, which revoke the token that the process started with.
	account types.UID
	// allowFlag is the only flag that a join sets. The others would open fixed ports.
	allowFlag string
}

func (s *Spoke) agentPod(ctx context.Context) (agentPod, error) {
	var (
		deployment appsv1.Deployment
		account    corev1.ServiceAccount
	)
	for _, obj := range []client.Object{&deployment, &account} {
		if err := s.Client.Get(ctx, client.ObjectKey{Namespace: names.AgentNamespace, Name: names.Agent}, obj); err != nil {
			return agentPod{}, client.IgnoreNotFound(err)
		}
	}
	pod := agentPod{account: account.UID}
	args := deployment.Spec.Template.Spec.Containers[0].Args
	if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--allow-namespaces=") }); i >= 0 {
		pod.allowFlag = args[i]
	}
	return pod, nil
}

// FollowDeployment returns a function that does a kubelet's job for the agent's process. Each call stops, starts or
// restarts the process, if a join or a leave has changed the agent's Deployment or account since the last call.
func (s *Spoke) FollowDeployment(ctx context.Context) (func(context.Context) error, error) {
	running, err := s.agentPod(ctx)
	return func(ctx context.Context) error {
		want, err := s.agentPod(ctx)
		if err != nil || want == running {
			return err
		}
		stopErr := s.Agent.Stop()
		if running = (agentPod{}); want != running {
			if err := s.Agent.Start(ctx, strings.Fields(want.allowFlag)...); err != nil {
				return errors.Join(stopErr, err)
			}
		}
		running = want
		return stopErr
	}, err
}

// CheckRelayed says why Cut wouldn't break the spoke's link, after a join that didn't give the relay's address.
func (s *Spoke) CheckRelayed(ctx context.Context) error {
	var secret corev1.Secret
	if err := s.Client.Get(ctx, client.ObjectKey{Namespace: names.AgentNamespace, Name: credentials.SecretName}, &secret); client.IgnoreNotFound(err) != nil {
		return err
	}
	if hub, err := credentials.FromSecret(&secret); err == nil && hub.Server == s.HubURL {
		return nil
	}
	return fmt.Errorf("%s has no agent that dials the hub through the link that can be cut. First run: kubectl flotilla join %[1]s --spoke-context %[1]s --hub-url %s", s.Name, s.HubURL)
}
