package connection

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
)

// mapperFor adds the watched kinds that have no Go type, whose version differs between spokes.
func mapperFor(watches []cache.Watch) meta.RESTMapper {
	untyped := meta.NewDefaultRESTMapper(nil)
	for _, w := range watches {
		if _, ok := w.Object.(runtime.Unstructured); ok {
			untyped.Add(w.Object.GetObjectKind().GroupVersionKind(), meta.RESTScopeNamespace)
		}
	}
	return meta.MultiRESTMapper{mapper, untyped}
}

// mapper is static, because client-go's discovery takes no context and so can have no timeout.
var mapper = func() meta.RESTMapper {
	m := meta.NewDefaultRESTMapper(nil)
	clusterScoped := map[string]bool{"Namespace": true, "Node": true, "RemoteCluster": true}
	add := func(gvk schema.GroupVersionKind) {
		if clusterScoped[gvk.Kind] {
			m.Add(gvk, meta.RESTScopeRoot)
		} else {
			m.Add(gvk, meta.RESTScopeNamespace)
		}
	}
	for gvk := range process.Scheme.AllKnownTypes() {
		add(gvk)
	}
	return m
}()
