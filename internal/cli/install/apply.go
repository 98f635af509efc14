package install

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	appsv1apply "k8s.io/client-go/applyconfigurations/apps/v1"

	"github.com/flotilla-fleet/flotilla/deploy"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/version"
)

var (
	applyOptions = metav1.ApplyOptions{FieldManager: fieldManager, Force: true}
	crds         = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")
)

// settings adjust the Deployment of a kustomize base. All are optional.
type settings struct {
	image, peerImage string
	allowNamespaces  []string
	ocm              *bool
}

// apply applies a base and returns the image that its Deployment now has.
func (c cluster) apply(ctx context.Context, base deploy.Base, overrides settings) (image string, err error) {
	objects, err := base.Objects()
	if err != nil {
		return "", err
	}
	for _, object := range objects {
		if object.GetKind() == "Deployment" {
			image, err = c.applyDeployment(ctx, object, overrides)
		} else {
			err = c.applyObject(ctx, object)
		}
		if err != nil {
			return "", fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return image, nil
}

// resourceOf guesses the resource from the kind. The guess is right for the built-in kinds in a base.
func resourceOf(object *unstructured.Unstructured) schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return resource
}

func (c cluster) applyObject(ctx context.Context, object *unstructured.Unstructured) error {
	resource := resourceOf(object)
	client := c.dynamic.Resource(resource).Namespace(object.GetNamespace())
	applied, err := client.Apply(ctx, object.GetName(), object, applyOptions)
	if err != nil {
		return err
	}
	if applied.GetDeletionTimestamp() != nil {
		return fmt.Errorf("it is being deleted: try again once %q no longer finds it", "kubectl get "+resource.Resource+" "+object.GetName())
	}
	if resource != crds {
		return nil
	}
	if err := await(ctx, client, object.GetName(), established); err != nil {
		return fmt.Errorf("waiting for it to be established: %w", err)
	}
	return nil
}

func established(crd *apiextensionsv1.CustomResourceDefinition) bool {
	return slices.ContainsFunc(crd.Status.Conditions, func(c apiextensionsv1.CustomResourceDefinitionCondition) bool {
		return c.Type == apiextensionsv1.Established && c.Status == apiextensionsv1.ConditionTrue
	})
}

func (c cluster) applyDeployment(ctx context.Context, object *unstructured.Unstructured, overrides settings) (image string, err error) {
	client := c.AppsV1().Deployments(object.GetNamespace())
	live, err := client.Get(ctx, object.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		live = &appsv1.Deployment{}
	} else if err != nil {
		return "", err
	}
	deployment, image, err := overrides.adjust(object, live)
	if err != nil {
		return "", err
	}
	_, err = client.Apply(ctx, deployment, applyOptions)
	return image, err
}

// adjust applies the settings to a base's Deployment. It keeps the live Deployment's arguments, and may keep its image.
func (s settings) adjust(object *unstructured.Unstructured, live *appsv1.Deployment) (_ *appsv1apply.DeploymentApplyConfiguration, image string, err error) {
	deployment, err := decode[appsv1apply.DeploymentApplyConfiguration](object)
	if err != nil {
		return nil, "", err
	}
	container := &deployment.Spec.Template.Spec.Containers[0]
	running := mainContainer(&live.Spec.Template.Spec, *container.Name)
	if running.Name != "" {
		container.Args = running.Args
	}

	image = images{given: s.image, live: running.Image, peer: s.peerImage, shipped: *container.Image, version: version.String()}.choose()
	container.Image = &image
	for i, variable := range container.Env {
		if *variable.Name == names.ImageVariable {
			container.Env[i].Value = &image
		}
	}
	if len(s.allowNamespaces) > 0 {
		container.Args = withFlag(container.Args, "--allow-namespaces", strings.Join(s.allowNamespaces, ","))
	}
	if s.ocm != nil {
		container.Args = withFlag(slices.DeleteFunc(container.Args, func(arg string) bool { return arg == "--ocm" }), "--ocm", strconv.FormatBool(*s.ocm))
	}
	return deployment, image, nil
}

// withFlag sets a flag in args, and removes any earlier "flag=value" or "flag value".
func withFlag(args []string, flag, value string) []string {
	var kept []string
	for i := 0; i < len(args); i++ {
		if args[i] == flag {
			i++
		} else if !strings.HasPrefix(args[i], flag+"=") {
			kept = append(kept, args[i])
		}
	}
	return append(kept, flag+"="+value)
}
