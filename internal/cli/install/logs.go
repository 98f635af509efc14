package install

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/deploy"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
)

// setLogs opts the spoke in to PodQueries, or out. If the options say neither, it upgrades an existing opt-in.
func (op *operation) setLogs(ctx context.Context) error {
	if err := op.spoke.setLogs(ctx, op.Logs); err != nil {
		return fmt.Errorf("on the spoke: %w", err)
	}
	switch {
	case op.Logs == nil:
	case *op.Logs:
		progressf(op.Progress, "Applied the rights for logs, events and pods")
	default:
		progressf(op.Progress, "Removed the rights for logs, events and pods")
	}
	return nil
}

func (c cluster) setLogs(ctx context.Context, enable *bool) error {
	base, err := deploy.Logs.Objects()
	if err != nil {
		return err
	}
	if enable == nil {
		// The spoke's owner may have opted out by deleting any of the objects.
		found, err := c.existing(ctx, base)
		if err != nil || len(found) < len(base) {
			return err
		}
		optIn, err := c.CoreV1().ConfigMaps(names.AgentNamespace).Get(ctx, podquery.OptInName, metav1.GetOptions{})
		if err != nil || optIn.Data[podquery.OptInKey] != "true" {
			return client.IgnoreNotFound(err)
		}
	} else if !*enable {
		return c.delete(ctx, base)
	}
	_, err = c.apply(ctx, deploy.Logs, settings{})
	return err
}

// logsOptIn returns the opt-in's objects for an invitation, which can't delete any and so disables them.
func logsOptIn(enable *bool) ([]*unstructured.Unstructured, error) {
	if enable == nil {
		return nil, nil
	}
	base, err := deploy.Logs.Objects()
	if !*enable {
		ofKind(base, "ClusterRoleBinding")[0].Object["subjects"] = []any{}
		ofKind(base, "ConfigMap")[0].Object["data"] = map[string]any{podquery.OptInKey: "false"}
	}
	return base, err
}
