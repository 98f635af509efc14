package install

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/deploy"
)

// Invite registers a spoke at the hub, and returns the manifests that install its agent. They contain a token that
// is valid for an hour. The hub's controller must be running.
func Invite(ctx context.Context, hub *rest.Config, options JoinOptions) ([]byte, error) {
	manifests, err := invite(ctx, hub, options, delivered{})
	if err != nil {
		return nil, err
	}
	var stream []byte
	for _, manifest := range manifests {
		document, err := yaml.JSONToYAML(manifest)
		if err != nil {
			return nil, err
		}
		stream = fmt.Appendf(stream, "---\n%s", document)
	}
	return stream, nil
}

// invite keeps the settings in earlier that the options omit.
func invite(ctx context.Context, hub *rest.Config, options JoinOptions, earlier delivered) ([]json.RawMessage, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	op := operation{JoinOptions: options, previous: earlier.secret}
	if err := op.readHub(ctx, hub); err != nil {
		return nil, atHub(err)
	}
	if op.remoteCluster != nil && op.remoteCluster.Spec.ClusterID != "" && !op.Replace {
		progressf(op.Progress, "Only the cluster that joined as %s before can use this invitation; for another, add --replace", op.Name)
	}
	if op.remoteCluster != nil && op.remoteCluster.Spec.KubeconfigSecretRef != nil {
		progressf(op.Progress, "The hub goes on serving %s. Once the agent runs, remove spec.kubeconfigSecretRef from the RemoteCluster", op.Name)
	}
	creds, err := op.registerAtHub(ctx, hub)
	if err != nil {
		return nil, err
	}

	objects, err := deploy.Spoke.Objects()
	if err != nil {
		return nil, err
	}
	rights, err := manifestRights(cmp.Or(op.Manifests, earlier.manifests))
	if err != nil {
		return nil, err
	}
	logs, err := logsOptIn(cmp.Or(op.Logs, earlier.logs))
	if err != nil {
		return nil, err
	}
	overrides := settings{image: op.Image, peerImage: op.hub.hubImage(ctx), allowNamespaces: op.AllowNamespaces}
	var manifests []json.RawMessage
	for _, object := range slices.Concat(rights, objects, logs) {
		if object.GetKind() != "Deployment" {
			manifests, err = appendDocument(manifests, object)
		} else if deployment, _, failed := overrides.adjust(object, &earlier.deployment); failed != nil {
			err = failed
		} else {
			manifests, err = appendDocument(manifests, deployment)
		}
		if err != nil {
			return nil, err
		}
	}
	if labels := cmp.Or(op.NamespaceLabels, earlier.namespaceLabels); labels != nil {
		if manifests, err = appendDocument(manifests, namespaceLabelsConfigMap(*labels)); err != nil {
			return nil, err
		}
	}
	return appendDocument(manifests, creds.secret())
}

func appendDocument[T any](manifests []json.RawMessage, object T) ([]json.RawMessage, error) {
	document, err := json.Marshal(object)
	return append(manifests, document), err
}
