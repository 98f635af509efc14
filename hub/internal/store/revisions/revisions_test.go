package revisions

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
)

func TestTheLastGoodRevisionOutlivesTenBadOnes(t *testing.T) {
	var h engine.History
	for i := range 13 {
		h = append(h, appsv1.ControllerRevision{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1alpha1.LabelRevision: fmt.Sprint("r", i)}}})
	}
	if got := surplus(h, map[string]bool{"r1": true}).IDs(); !slices.Equal(got, []string{"r0", "r2"}) || h.IDs()[1] != "r1" {
		t.Errorf("surplus lists %v of %v", got, h.IDs())
	}
}
