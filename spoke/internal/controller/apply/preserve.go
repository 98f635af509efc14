package apply

import (
	"encoding/json"
	"regexp"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// keepClaimSize lets a claim stay larger than desired, as after a rollback. A volume can't shrink, and a request is a minimum.
func keepClaimSize(o *object) {
	live, ok := o.live.(*unstructured.Unstructured)
	if !ok || o.groupKind() != kindClaim {
		return
	}
	path := []string{"spec", "resources", "requests", "storage"}
	size, _, _ := unstructured.NestedString(live.Object, path...)
	// A quantity with an exponent could take minutes to parse, so leave that to the API server.
	if desired := o.field(path...); plainSize.MatchString(desired) && plainSize.MatchString(size) {
		if has := resource.MustParse(size); has.Cmp(resource.MustParse(desired)) > 0 {
			_ = unstructured.SetNestedField(o.want.Object, size, path...) // The path was just read.
		}
	}
}

var plainSize = regexp.MustCompile(`^\d{1,18}(\.\d{1,9})?([KMGTP]i|[kMGTP])?$`)

// keepReplicas keeps the live replica count of an object whose manifest has none, as is usual with an autoscaler.
// Dropping the field while the agent owns it would reset it to 1. The autoscaler takes the field over with its first
// change.
func keepReplicas(o *object) {
	replicas, scalable := inspect.Replicas(o.live)
	kind := o.groupKind()
	if _, desired, _ := unstructured.NestedFieldNoCopy(o.want.Object, "spec", "replicas"); desired || !scalable || kind != kindDeployment && kind != kindStatefulSet {
		return
	}
	var owned fieldTree
	_ = json.Unmarshal([]byte(inspect.AppliedFields(o.live)), &owned) // An object to adopt has no applied fields.
	if _, owns := owned["f:spec"]["f:replicas"]; owns || o.adopt {
		_ = unstructured.SetNestedField(o.want.Object, int64(replicas), "spec", "replicas") // The dry run reports a spec that is no object.
	}
}
