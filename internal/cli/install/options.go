package install

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/namespacelabels"
)

// JoinOptions configure a join. Only Name is required. An omitted option gets its default in the first join. A
// repeat leaves it unchanged, except for the image.
type JoinOptions struct {
	// Name is the RemoteCluster's name.
	Name string
	// Labels are added to the RemoteCluster.
	Labels map[string]string
	// HeartbeatSeconds sets the RemoteCluster's field of that name.
	HeartbeatSeconds int32
	// ClusterDomain sets the RemoteCluster's field of that name.
	ClusterDomain string
	// PrivilegedNamespaces sets the RemoteCluster's field of that name: a label selector, or "*" for all.
	PrivilegedNamespaces string
	// HubURL is the address at which the agent dials the hub's API server. HubCA has the PEM certificates that verify
	// that server, and HubServerName is the name to expect. Each defaults to the hub config's value. A repeat that
	// gives none of the three keeps the values given before.
	HubURL        string
	HubCA         []byte
	HubServerName string
	// HubProxy is the URL of a proxy through which the agent dials the hub, and nothing else. "" removes it.
	HubProxy *string
	// LongLivedToken chooses a token that never expires, in place of one that is renewed.
	LongLivedToken *bool
	// SkipHubCheck skips the test of that address from this machine.
	SkipHubCheck bool
	// Image is the agent's image. The default is the hub's, unless the agent runs an image from another repository.
	Image string
	// AllowNamespaces are the spoke's existing namespaces that workloads may use, or "*" for all but a platform's own.
	AllowNamespaces []string
	// NamespaceLabels are the labels of the namespaces that Flotilla creates on the spoke, as "key=value,...". They
	// replace the earlier list.
	NamespaceLabels *string
	// Manifests opts the spoke in to ManifestWorkloads if true, and out if false.
	Manifests *bool
	// Logs opts the spoke in to PodQueries if true, and out if false.
	Logs *bool
	// Replace revokes every earlier credential for the name, and gives the name to this cluster.
	Replace bool
	// Progress, if set, gets a line for each step.
	Progress io.Writer
}

// Validate leaves the RemoteCluster's spec to the API server. A join writes that spec first, so an error there
// changes nothing.
func (o JoinOptions) Validate() error {
	// The name of the cluster's namespace must be a DNS label too.
	longest := validation.DNS1123LabelMaxLength - len(names.ClusterNamespace(""))
	if len(o.Name) > longest || len(validation.IsDNS1123Label(o.Name)) > 0 {
		return fmt.Errorf("invalid cluster name %q: use up to %d lower-case letters, digits and hyphens, with no hyphen at either end", o.Name, longest)
	}
	if errs := metav1validation.ValidateLabels(o.Labels, field.NewPath("labels")); len(errs) > 0 {
		return errs[0]
	}
	if value, ok := o.Labels[v1alpha1.LabelCluster]; ok && value != o.Name {
		return fmt.Errorf("the label %s always holds the cluster's name: use another key", v1alpha1.LabelCluster)
	}
	if err := validateNamespaces(o.AllowNamespaces); err != nil {
		return err
	}
	if _, err := namespacelabels.Parse(ptr.Deref(o.NamespaceLabels, "")); err != nil {
		return fmt.Errorf("invalid --namespace-labels: %w", err)
	}
	if _, err := o.privileged(); err != nil {
		return fmt.Errorf("invalid --privileged-namespaces: %w", err)
	}
	if o.HubURL != "" {
		if err := validateServer(o.HubURL); err != nil {
			return fmt.Errorf("invalid --hub-url: %w", err)
		}
	}
	if o.HubProxy != nil && *o.HubProxy != "" {
		if _, err := credentials.ParseProxy(*o.HubProxy); err != nil {
			return fmt.Errorf("invalid --hub-proxy: %w", err)
		}
	}
	if len(o.HubCA) > 0 {
		if err := validateCA(o.HubCA); err != nil {
			return fmt.Errorf("invalid --hub-ca: %w", err)
		}
	}
	return validateImage(o.Image)
}

func (o JoinOptions) privileged() (*metav1.LabelSelector, error) {
	switch strings.TrimSpace(o.PrivilegedNamespaces) {
	case "":
		return nil, nil
	case "*":
		return &metav1.LabelSelector{}, nil
	default:
		return metav1.ParseToLabelSelector(o.PrivilegedNamespaces)
	}
}

func validateCA(pem []byte) error {
	// The file is copied to the spoke as it is.
	if bytes.Contains(pem, []byte("PRIVATE KEY")) {
		return errors.New("it holds a private key: give only the CA's certificate")
	}
	_, err := cert.ParseCertsPEM(pem)
	return err
}

func validateNamespaces(namespaces []string) error {
	for _, namespace := range namespaces {
		if namespace != "*" && len(validation.IsDNS1123Label(namespace)) > 0 {
			return fmt.Errorf(`invalid namespace %q to allow: give names, or "*"`, namespace)
		}
		if names.Reserved(namespace) {
			return fmt.Errorf("namespace %s can't be allowed: workloads never run in kube-* or flotilla-*", namespace)
		}
	}
	return nil
}

// validateServer doesn't repeat the address, which may hold a password.
func validateServer(server string) error {
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(server, "?#") {
		return errors.New("the agent needs an address of the form https://HOST[:PORT][/PATH]")
	}
	return nil
}
