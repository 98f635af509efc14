package install

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// releaseVersion leaves out Go's pseudo-versions, for which no image is built.
var releaseVersion = regexp.MustCompile(`^v\d+\.\d+\.\d+(-(alpha|beta|rc)\.\d+)?$`)

// images are the candidates for a Deployment's image. Only shipped is never empty.
type images struct {
	// given is the user's choice, and live is the Deployment's current image.
	given, live string
	// peer is the hub's image, which an agent follows.
	peer string
	// shipped is the image in the manifest, and version is this program's version.
	shipped, version string
}

// choose upgrades an image only within its repository. An image from another repository is a mirror that someone chose.
func (i images) choose() string {
	standard := i.peer
	if standard == "" && releaseVersion.MatchString(i.version) {
		standard = repository(i.shipped) + ":" + i.version
	}
	if i.live != "" && repository(i.live) != repository(standard) {
		standard = i.live
	}
	return cmp.Or(i.given, standard, i.shipped)
}

func repository(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if colon := strings.LastIndex(image, ":"); colon > strings.LastIndex(image, "/") {
		return image[:colon]
	}
	return image
}

// ImageOf returns the image that the hub's or an agent's Deployment runs.
func ImageOf(d *appsv1.Deployment) string {
	return mainContainer(&d.Spec.Template.Spec, d.Name).Image
}

// mainContainer finds Flotilla's container among any injected sidecars. It is zero if there is none.
func mainContainer(pod *corev1.PodSpec, name string) corev1.Container {
	if i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
		return pod.Containers[i]
	}
	return corev1.Container{}
}

// hubImage returns "" on an error, since the hub's image is only a default.
func (c cluster) hubImage(ctx context.Context) string {
	d, err := c.AppsV1().Deployments(names.HubNamespace).Get(ctx, names.Hub, metav1.GetOptions{})
	if err != nil {
		return ""
	}
	return ImageOf(d)
}

// validateImage catches an image that the API server accepts in a Deployment, and then refuses in a pod.
func validateImage(image string) error {
	if strings.ContainsFunc(image, unicode.IsSpace) {
		return fmt.Errorf("invalid image %q: it must not contain white space", image)
	}
	return nil
}
