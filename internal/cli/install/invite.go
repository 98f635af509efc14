package install

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/deploy"
)

// Invite registers a spoke at the hub, and returns the manifests that install its agent. They hold a
// token that is good for an hour. The hub controller must be running.
func Invite(ctx context.Context, hub *rest.Config, options JoinOptions) ([]byte, error) {
	manifests, err := invite(ctx, hub, options)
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

func invite(ctx context.Context, hub *rest.Config, options JoinOptions) ([]json.RawMessage, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	ctx, cancel := bounded(ctx)
	defer cancel()
	j := joining{JoinOptions: options}
	if err := j.readHub(ctx, hub); err != nil {
		return nil, atHub(err)
	}
	if j.registered != nil && j.registered.Spec.ClusterID != "" && !j.Replace {
		say(j.Progress, "Only the cluster that joined as %s before can use this invitation; for another, add --replace", j.Name)
	}
	if j.registered != nil && j.registered.Spec.KubeconfigSecretRef != nil {
		say(j.Progress, "The hub goes on serving %s. Once the agent runs, remove spec.kubeconfigSecretRef from the RemoteCluster", j.Name)
	}
	access, err := j.admit(ctx, hub)
	if err != nil {
		return nil, err
	}

	objects, err := deploy.Spoke.Objects()
	if err != nil {
		return nil, err
	}
	rights, err := manifestRights(j.Manifests)
	if err != nil {
		return nil, err
	}
	chosen := settings{image: j.Image, peerImage: j.hub.hubImage(ctx), allowNamespaces: j.AllowNamespaces}
	var manifests []json.RawMessage
	for _, object := range slices.Concat(rights, objects) {
		if object.GetKind() != "Deployment" {
			manifests, err = appendDocument(manifests, object)
		} else if deployment, _, failed := chosen.adjust(object, &appsv1.Deployment{}); failed != nil {
			err = failed
		} else {
			manifests, err = appendDocument(manifests, deployment)
		}
		if err != nil {
			return nil, err
		}
	}
	return appendDocument(manifests, access.secret())
}

func appendDocument[T any](manifests []json.RawMessage, object T) ([]json.RawMessage, error) {
	document, err := json.Marshal(object)
	return append(manifests, document), err
}
