package apply

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// leftStrategy returns the name of o's strategy field if err refuses it for settings of a rolling update
// that it doesn't have. The API server filled those in, so they have no owner and an apply can't remove them.
func leftStrategy(o *object, err error) string {
	name := map[string]string{kindDeployment: "strategy", kindStatefulSet: "updateStrategy"}[o.groupKind()]
	if kind := o.field("spec", name, "type"); (kind == "Recreate" || kind == "OnDelete") && strings.Contains(err.Error(), "spec."+name+".rollingUpdate") {
		return name
	}
	return ""
}

// leaveRollingUpdate switches to the ordered strategy, which restarts no pod.
func (p *pass) leaveRollingUpdate(ctx context.Context, o *object, name string) error {
	if err := p.validAlone(ctx, o); err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{%q:{"type":%q,"rollingUpdate":null}}}`, o.live.GetUID(), name, o.field("spec", name, "type"))
	if err := p.store.writer().Patch(ctx, o.want.DeepCopy(), client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	// The patch now shares the field, and would keep it after a later order has dropped it.
	return p.takeOver(ctx, o)
}
