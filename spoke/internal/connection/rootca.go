package connection

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
)

// WatchRootCA delivers each version of the CA certificates that the cluster publishes in a namespace, until ctx ends.
// If this watch fails, it is tried again, and the connection goes on.
func (c *Connection) WatchRootCA(ctx context.Context, namespace string) (<-chan credentials.PublishedCA, error) {
	verified := &rootRecorder{next: c.http.Transport}
	core, err := corev1client.NewForConfigAndClient(c.config, &http.Client{Transport: verified})
	if err != nil {
		return nil, err
	}
	updates := make(chan credentials.PublishedCA)
	deliver := func(object any) {
		if published, ok := object.(*corev1.ConfigMap); ok {
			select {
			case updates <- credentials.PublishedCA{PEM: []byte(published.Data[credentials.RootCAKey]), InUse: verified.roots()}:
			case <-ctx.Done():
			}
		}
	}
	_, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ListerWatcher: toolscache.NewListWatchFromClient(core.RESTClient(), "configmaps", namespace,
			fields.OneTermEqualSelector(metav1.ObjectNameField, credentials.RootCAName)),
		ObjectType: &corev1.ConfigMap{},
		Handler:    toolscache.ResourceEventHandlerFuncs{AddFunc: deliver, UpdateFunc: func(_, after any) { deliver(after) }},
	})
	go informer.RunWithContext(cache.WithFailureHandler(ctx, func(err error) {
		log.FromContext(ctx).V(1).Info("Can't watch "+credentials.RootCAName, "err", err)
	}))
	return updates, nil
}

// rootRecorder remembers which certificates verified the server that answered last.
type rootRecorder struct {
	next http.RoundTripper
	last atomic.Pointer[tls.ConnectionState]
}

func (r *rootRecorder) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := r.next.RoundTrip(req)
	if err == nil {
		r.last.Store(resp.TLS)
	}
	return resp, err
}

func (r *rootRecorder) roots() (roots []*x509.Certificate) {
	if state := r.last.Load(); state != nil {
		for _, chain := range state.VerifiedChains {
			roots = append(roots, chain[len(chain)-1])
		}
	}
	return roots
}
