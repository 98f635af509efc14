package convert

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

const (
	statefulNodes = "a replacement for a data or tablet node starts empty, so moving one would protect nothing"
	noQueues      = "it doesn't queue batch Jobs; Kueue's MultiKueue does"
)

// unsupported says why Flotilla doesn't run a kind. An entry without a kind stands for its whole group.
var unsupported = map[schema.GroupKind]string{
	{Group: "cluster.ytsaurus.tech", Kind: "RemoteDataNodes"}:   statefulNodes,
	{Group: "cluster.ytsaurus.tech", Kind: "RemoteTabletNodes"}: statefulNodes,
	{Group: "cluster.ytsaurus.tech"}:                            "of YTsaurus it runs only remote exec nodes; the rest stays with the YTsaurus operator",
	{Group: "ate.dev"}:                                          "of substrate it runs only worker pools; apply the rest on the clusters that run substrate",
	{Group: "kueue.x-k8s.io"}:                                   noQueues,
	{Group: "multicluster.x-k8s.io", Kind: "ServiceExport"}:     "it connects no networks between clusters",
	{Group: "multicluster.x-k8s.io", Kind: "ServiceImport"}:     "it connects no networks between clusters",
}

func whyUnsupported(d *manifest.Document) string {
	kind := d.Object.GroupVersionKind().GroupKind()
	if why := unsupported[kind]; why != "" {
		return why
	}
	if kind == (schema.GroupKind{Group: "batch", Kind: "Job"}) && d.Object.GetLabels()["kueue.x-k8s.io/queue-name"] != "" {
		return noQueues
	}
	return unsupported[schema.GroupKind{Group: kind.Group}]
}

// Unconverted says what to do with the documents that ToFlotilla skipped, since applying them at the hub sends
// nothing to the fleet.
func Unconverted(documents []*manifest.Document) (notes []string) {
	var plain []string
	for _, d := range documents {
		_, makesPods := protocol.PodTemplatePath(d.Object.GroupVersionKind().GroupKind())
		if why := whyUnsupported(d); why != "" {
			notes = append(notes, fmt.Sprintf("%s is left as it is. Flotilla doesn't carry it: %s.", d, why))
		} else if note := autoscalerNote(d); note != "" {
			notes = append(notes, note)
		} else if makesPods {
			plain = append(plain, d.String())
		}
	}
	anyOurs := slices.ContainsFunc(documents, func(d *manifest.Document) bool {
		return d.Object.GroupVersionKind().Group == v1alpha1.GroupVersion.Group
	})
	switch {
	case len(plain) > 0:
		return append(notes, fmt.Sprintf("%s would run on the hub's own cluster. For the fleet, wrap plain manifests or a chart's output instead: %s", text.List(plain), WrapCommand))
	case !anyOurs && len(notes) == 0:
		return []string{"Nothing here is of a kind that import converts. To send plain manifests to the fleet: " + WrapCommand}
	default:
		return notes
	}
}

// WrapCommand is the command for the manifests that import doesn't convert.
const WrapCommand = "kubectl flotilla wrap NAME -f FILE"
