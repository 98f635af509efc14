package install

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// earlierSpokeURL returns the address in the stored kubeconfig, which someone may have corrected since the last join.
// It is empty unless an earlier join of this spoke gave an address.
func (op *operation) earlierSpokeURL(ctx context.Context) (string, error) {
	secret, err := op.hub.CoreV1().Secrets(names.HubNamespace).Get(ctx, op.Name, metav1.GetOptions{})
	if err != nil || secret.Annotations[annotationSpokeID] != op.spokeID {
		return "", client.IgnoreNotFound(err)
	}
	// A join repairs a kubeconfig that can't be read.
	if stored, err := (credentials.ToSpoke{}).Read(secret); err == nil {
		return stored.Config.Host, nil
	}
	return "", nil
}

// recordSpokeURL notes that the stored kubeconfig's address was chosen for this spoke.
func (op *operation) recordSpokeURL(ctx context.Context, url string) error {
	if url == "" {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, annotationSpokeID, op.spokeID)
	// An admission policy may quote the Secret in a warning or a refusal.
	err := op.hub.CoreV1().RESTClient().Patch(types.MergePatchType).Namespace(names.HubNamespace).Resource("secrets").Name(op.Name).
		WarningHandlerWithContext(rest.NoWarnings{}).Body(patch).Do(ctx).Error()
	if err != nil {
		return fmt.Errorf("annotating Secret %s/%s: %s", names.HubNamespace, op.Name, cmp.Or(apierrors.ReasonForError(err), "no answer"))
	}
	return nil
}
