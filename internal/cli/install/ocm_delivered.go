package install

import (
	"encoding/json"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/namespacelabels"
	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
)

// delivered is what the agent's ManifestWork has now. A repeat of JoinOCM reads it where Join reads the spoke.
type delivered struct {
	secret     agentSecret
	deployment appsv1.Deployment
	// These are nil unless an earlier join gave them. A repeat must keep their objects in the ManifestWork,
	// since OCM neither upgrades nor removes an object that has left it.
	manifests, logs *bool
	namespaceLabels *string
}

// deliveredBy returns the zero value for a nil work.
func deliveredBy(work *workv1.ManifestWork) (found delivered, err error) {
	if work == nil {
		return found, nil
	}
	for i, manifest := range work.Spec.Workload.Manifests {
		if found.add(manifest.Raw) != nil {
			// The decoder's message may quote the token.
			return found, fmt.Errorf("manifest %d of ManifestWork %s/%s is damaged: delete the ManifestWork, and join again with all the flags", i, work.Namespace, work.Name)
		}
	}
	return found, nil
}

func (d *delivered) add(manifest []byte) error {
	var object metav1.PartialObjectMetadata
	err := json.Unmarshal(manifest, &object)
	switch {
	case object.Kind == "Deployment" && object.Name == names.Agent:
		err = errors.Join(err, json.Unmarshal(manifest, &d.deployment))
	case object.Kind == "Secret" && object.Name == credentials.SecretName:
		var secret corev1.Secret
		// Joining again repairs a damaged Secret.
		if json.Unmarshal(manifest, &secret) == nil {
			d.secret = agentSecretFrom(&secret)
		}
	case object.Kind == "ConfigMap" && object.Name == namespacelabels.ConfigMap:
		var config corev1.ConfigMap
		err = errors.Join(err, json.Unmarshal(manifest, &config))
		d.namespaceLabels = new(config.Data[namespacelabels.Key])
	case object.Kind == "ConfigMap" && object.Name == podquery.OptInName:
		var config corev1.ConfigMap
		err = errors.Join(err, json.Unmarshal(manifest, &config))
		d.logs = new(config.Data[podquery.OptInKey] == "true")
	case object.Kind == "RoleBinding" && object.Namespace == names.ApplierNamespace:
		var binding rbacv1.RoleBinding
		err = errors.Join(err, json.Unmarshal(manifest, &binding))
		d.manifests = new(len(binding.Subjects) > 0)
	}
	return err
}
