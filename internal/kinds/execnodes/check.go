package execnodes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/ytconfig"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

// check finds errors that would keep the nodes from running, and that the CRD has no rule for.
func (n nodeGroup) check() error {
	for _, check := range []func() *field.Error{
		n.checkInputs, n.checkVolumes, n.checkMounts, n.checkLocations,
		n.checkResources, n.checkNetwork, n.checkLoggers, n.checkPodMetadata, n.checkReferences,
	} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (n nodeGroup) checkInputs() *field.Error {
	at, name := spec.Child("remoteClusterSpec", "name"), n.RemoteClusterSpec.Name
	yt, ok := n.ctx.Inputs.Ytsaurus[name]
	if !ok {
		return field.NotFound(at, name)
	}
	if primary := ytconfig.PrimaryMaster(yt); primary.CellTag == 0 || len(primary.HostAddresses) == 0 {
		return field.Invalid(at, name, "that RemoteYtsaurus needs the cellTag and hostAddresses of a primaryMaster")
	}
	if o := n.ConfigOverrides; o != nil {
		if _, ok := n.ctx.Inputs.ConfigMaps[o.Name]; !ok {
			return field.NotFound(spec.Child("configOverrides", "name"), o.Name)
		}
	}
	return nil
}

func (n nodeGroup) checkReferences() *field.Error {
	return cmp.Or(render.CheckReference(spec.Child("serviceAccountName"), n.ServiceAccountName),
		render.CheckReference(spec.Child("priorityClassName"), n.PriorityClassName))
}

func (n nodeGroup) checkResources() *field.Error {
	if err := checkRequirements(spec.Child("resources"), n.Resources); err != nil {
		return err
	}
	if n.JobResources != nil {
		if err := checkRequirements(spec.Child("jobResources"), *n.JobResources); err != nil {
			return err
		}
	}
	if n.Tracing != nil {
		return checkSize(spec.Child("tracing", "maxMemory"), n.Tracing.MaxMemory)
	}
	return nil
}

func checkRequirements(at *field.Path, r corev1.ResourceRequirements) *field.Error {
	if len(r.Claims) > 0 {
		return field.Forbidden(at.Child("claims"), "the pod has no resource claims")
	}
	for _, name := range sets.List(sets.KeySet(r.Requests).Union(sets.KeySet(r.Limits))) {
		request := r.Requests[name]
		limit, limited := r.Limits[name]
		atRequest := at.Child("requests").Key(string(name))
		if err := cmp.Or(checkAmount(atRequest, &request, maxResource), checkAmount(at.Child("limits").Key(string(name)), &limit, maxResource)); err != nil {
			return err
		}
		if limited && request.Cmp(limit) > 0 {
			return field.Invalid(atRequest, request.String(), "must not exceed the limit, "+limit.String())
		}
	}
	return nil
}

// Larger values would overflow the config's arithmetic, which counts CPUs in thousandths.
var maxResource, maxSize = resource.MustParse("500T"), resource.MustParse("1Ei")

func checkSize(at *field.Path, size *resource.Quantity) *field.Error {
	return checkAmount(at, size, maxSize)
}

func checkAmount(at *field.Path, amount *resource.Quantity, limit resource.Quantity) *field.Error {
	if amount != nil && (amount.Sign() < 0 || amount.AsApproximateFloat64() > limit.AsApproximateFloat64()) {
		return field.Invalid(at, amount.String(), "must be between 0 and "+limit.String())
	}
	return nil
}

func (n nodeGroup) checkNetwork() *field.Error {
	users := map[int32]string{ytconfig.RPCPort: "RPC", ytconfig.SkynetPort: "Skynet"}
	port := ytconfig.MonitoringPort(n.RemoteExecNodesFields)
	if user, taken := users[port]; taken {
		return field.Invalid(spec.Child("monitoringPort"), port, fmt.Sprintf("is the node's %s port", user))
	}
	users[port] = "monitoring"
	if n.cri != nil {
		if user, taken := users[n.cri.MonitoringPort]; taken {
			return field.Invalid(spec.Child("jobEnvironment", "cri", "monitoringPort"), n.cri.MonitoringPort, fmt.Sprintf("is the node's %s port", user))
		}
	}
	if n.DNSPolicy == corev1.DNSNone && (n.DNSConfig == nil || len(n.DNSConfig.Nameservers) == 0) {
		return field.Required(spec.Child("dnsConfig", "nameservers"), "needed when dnsPolicy is None")
	}
	return nil
}

func (n nodeGroup) checkLoggers() *field.Error {
	var errs []*field.Error
	names := sets.New[string]()
	for i, l := range ytconfig.NodeLoggers(n.RemoteExecNodesFields) {
		names.Insert(l.Name)
		errs = append(errs, checkRotation(spec.Child("loggers").Index(i), l.Logger))
	}
	// Text and structured loggers write for the same process, so their names must differ across both lists.
	for i, l := range n.StructuredLoggers {
		at := spec.Child("structuredLoggers").Index(i)
		if names.Has(l.Name) {
			errs = append(errs, field.Invalid(at.Child("name"), l.Name, "another logger, perhaps a default one, has this name"))
		}
		errs = append(errs, checkRotation(at, l.Logger))
	}
	for i, l := range n.JobProxyLoggers {
		errs = append(errs, checkRotation(spec.Child("jobProxyLoggers").Index(i), l.Logger))
	}
	return cmp.Or(errs...)
}

func checkRotation(at *field.Path, l v1alpha1.Logger) *field.Error {
	if p, at := l.RotationPolicy, at.Child("rotationPolicy"); p != nil {
		return cmp.Or(checkSize(at.Child("maxSegmentSize"), p.MaxSegmentSize), checkSize(at.Child("maxTotalSizeToKeep"), p.MaxTotalSizeToKeep))
	}
	return nil
}

func (n nodeGroup) checkPodMetadata() *field.Error {
	errs := slices.Concat(
		metavalidation.ValidateLabels(n.PodLabels, spec.Child("podLabels")),
		metavalidation.ValidateLabels(n.NodeSelector, spec.Child("nodeSelector")),
		apivalidation.ValidateAnnotations(n.PodAnnotations, spec.Child("podAnnotations")),
		apivalidation.ValidateAnnotations(n.ExtraPodAnnotations, spec.Child("extraPodAnnotations")),
		reservedKeys(spec.Child("podLabels"), n.PodLabels, componentLabel),
		reservedKeys(spec.Child("podAnnotations"), n.PodAnnotations),
		reservedKeys(spec.Child("extraPodAnnotations"), n.ExtraPodAnnotations),
	)
	// Map iteration is random, and a message that changed on every reconcile would rewrite the status.
	slices.SortFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
	return cmp.Or(errs...)
}

func reservedKeys(at *field.Path, entries map[string]string, reserved ...string) field.ErrorList {
	var errs field.ErrorList
	for key := range entries {
		if strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") || slices.Contains(reserved, key) {
			errs = append(errs, field.Forbidden(at.Key(key), "Flotilla sets this key"))
		}
	}
	return errs
}
