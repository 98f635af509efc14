package install

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/flotilla-fleet/flotilla/deploy"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

func TestTheHubIsToldItsOwnImage(t *testing.T) {
	objects, err := deploy.Hub.Objects()
	must(t, err)
	shipped := ofKind(objects, "Deployment")[0]
	live := &appsv1.Deployment{}
	live.Spec.Template.Spec.Containers = []corev1.Container{{Name: names.Hub, Image: "mirror/flotilla:1"}}
	for given, want := range map[string]string{"": "mirror/flotilla:1", testImage: testImage} {
		deployment, _, err := settings{image: given}.adjust(shipped, live)
		must(t, err)
		if !slices.ContainsFunc(deployment.Spec.Template.Spec.Containers[0].Env, func(v corev1apply.EnvVarApplyConfiguration) bool {
			return *v.Name == names.ImageVariable && *v.Value == want
		}) {
			t.Errorf("with --image=%s, %s isn't %s", given, names.ImageVariable, want)
		}
	}

	d, err := decode[appsv1.Deployment](shipped)
	must(t, err)
	if env := d.Spec.Template.Spec.Containers[0].Env; !slices.Contains(env, corev1.EnvVar{Name: names.ImageVariable, Value: ImageOf(d)}) {
		t.Errorf("deploy/hub runs %s with %+v", ImageOf(d), env)
	}
}
