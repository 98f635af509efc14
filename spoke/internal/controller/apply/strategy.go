package apply

import "strings"

// staleStrategy returns the rollingUpdate fields, if err rejects o for having them under another strategy. The API
// server defaulted them, so they have no owner, and an apply removes only fields that it owns.
func staleStrategy(o *object, err error) fieldTree {
	name := map[string]string{kindDeployment: "strategy", kindStatefulSet: "updateStrategy"}[o.groupKind()]
	if kind := o.field("spec", name, "type"); kind != "Recreate" && kind != "OnDelete" || !strings.Contains(err.Error(), "spec."+name+".rollingUpdate") {
		return nil
	}
	return fieldTree{"f:spec": {"f:" + name: {"f:rollingUpdate": {".": {}, "f:maxSurge": {}, "f:maxUnavailable": {}, "f:partition": {}}}}}
}
