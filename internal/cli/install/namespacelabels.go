package install

import (
	"context"
	"fmt"

	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/namespacelabels"
)

// namespaceLabelsConfigMap is an object of its own, so that a join or an invitation that omits it leaves it alone.
func namespaceLabelsConfigMap(list string) *corev1apply.ConfigMapApplyConfiguration {
	return corev1apply.ConfigMap(namespacelabels.ConfigMap, names.AgentNamespace).WithData(map[string]string{namespacelabels.Key: list})
}

// setNamespaceLabels must run before the spoke gets its first Bundle, since a namespace is labelled only when it is created.
func (op *operation) setNamespaceLabels(ctx context.Context) error {
	if op.NamespaceLabels == nil {
		return nil
	}
	if _, err := op.spoke.CoreV1().ConfigMaps(names.AgentNamespace).Apply(ctx, namespaceLabelsConfigMap(*op.NamespaceLabels), applyOptions); err != nil {
		return fmt.Errorf("writing ConfigMap %s/%s on the spoke: %w", names.AgentNamespace, namespacelabels.ConfigMap, err)
	}
	progressf(op.Progress, "Set the labels for new namespaces; those that exist keep theirs")
	return nil
}
