package protocol

import (
	"bytes"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// restartOf returns the workload's spec.restartedAt that some objects were rendered with, or nil.
func restartOf(rendered *v1alpha1.Rendered) *metav1.Time {
	for _, raw := range rendered.Objects {
		var object struct {
			Spec struct {
				// Template is a pod template, or a native WorkerPool's.
				Template struct {
					Metadata    metav1.ObjectMeta   `json:"metadata"`
					Tolerations []corev1.Toleration `json:"tolerations"`
				} `json:"template"`
			} `json:"spec"`
		}
		if !bytes.Contains(raw.Raw, []byte(v1alpha1.AnnotationRestartedAt)) || json.Unmarshal(raw.Raw, &object) != nil {
			continue
		}
		layout, value := time.RFC3339, object.Spec.Template.Metadata.Annotations[v1alpha1.AnnotationRestartedAt]
		for _, t := range object.Spec.Template.Tolerations {
			if t.Key == v1alpha1.AnnotationRestartedAt {
				layout, value = "20060102T150405Z", t.Value
			}
		}
		// A tenant chooses the time. One that the Bundle's schema refuses would block the agent's whole report.
		if at, err := time.Parse(layout, value); err == nil && at.Unix() > 0 && at.UTC().Year() <= 9999 {
			return new(metav1.Unix(at.Unix(), 0))
		}
	}
	return nil
}
