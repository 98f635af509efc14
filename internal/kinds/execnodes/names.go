package execnodes

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

const (
	component = "yt-exec-node"

	// maxHostname is Linux's limit.
	maxHostname = 64
	// maxStatefulSetName leaves space for a hash in the label controller-revision-hash.
	maxStatefulSetName = 52
	// lastOrdinal ends the longest pod name. Names can't depend on the share, or scaling would change them.
	lastOrdinal = "-99999"
	hashLength  = 6
	// minStatefulSetName is small enough for any namespace that works with the YTsaurus operator.
	minStatefulSetName = 3
)

type childNames struct {
	statefulSet, headless, monitoring string
	// These two names are known once the configs are encoded.
	config, jobsConfig string
}

// group is the suffix that the node group adds to names and labels.
func (n nodeGroup) group() string {
	if n.Name == "" || n.Name == "default" {
		return ""
	}
	return "-" + n.Name
}

// namespaceDomain follows a Service's name in DNS.
func (n nodeGroup) namespaceDomain() string {
	return "." + n.ctx.Workload.Namespace + ".svc." + n.ctx.Cluster.Domain
}

// chooseNames names the objects. A node's address is <StatefulSet>-<ordinal>.<Service> and the
// namespace's domain, and both names end in a hash that covers the workload and the cluster.
func (n nodeGroup) chooseNames() (childNames, error) {
	budget, err := n.nameLengthBudget()
	if err != nil {
		return childNames{}, err
	}
	workload, cluster := n.ctx.Workload.Name, n.ctx.Cluster.Name
	set, service := workload+n.group(), cluster+"-"+workload
	if !ptr.Deref(n.UseShortNames, true) {
		set, service = "end"+n.group()+"-"+workload, "exec-nodes"+n.group()+"-"+service
	}
	set, service = validLabelPrefix(set), validLabelPrefix(service)

	// Each name gets half of the length budget, plus whatever the other name leaves unused.
	forSet := min(len(set)+1+hashLength, maxStatefulSetName)
	forService := min(max(hashLength, budget/2, budget-forSet), validation.DNS1035LabelMaxLength)
	headless := withHashSuffix(service, forService, workload, cluster)

	// A StatefulSet's selector, Service and claims are immutable, so a change to them must change its name.
	claims, err := json.Marshal(n.claimTemplates())
	if err != nil {
		return childNames{}, field.InternalError(spec.Child("volumeClaimTemplates"), err)
	}
	monitoring := component + "-monitoring-" + workload
	if len(validation.IsDNS1035Label(monitoring)) > 0 {
		monitoring = withHashSuffix(validLabelPrefix(monitoring), validation.DNS1035LabelMaxLength, workload)
	}
	return childNames{
		statefulSet: withHashSuffix(set, min(forSet, budget-len(headless)), workload, cluster, n.group(), headless, string(claims)),
		headless:    headless,
		monitoring:  monitoring,
	}, nil
}

// nameLengthBudget returns how many characters the names of the StatefulSet and its Service may have in total.
func (n nodeGroup) nameLengthBudget() (int, error) {
	const minLength = minStatefulSetName + hashLength
	taken := len(lastOrdinal + "." + n.namespaceDomain())
	limit, advice := validation.DNS1123SubdomainMaxLength, "use a shorter namespace"
	// Keep to a hostname's limit whenever that is possible, so that changing setHostnameAsFqdn or hostNetwork renames nothing.
	if taken+minLength <= maxHostname || (ptr.Deref(n.SetHostnameAsFQDN, true) && !n.HostNetwork) {
		limit, advice = maxHostname, advice+", or set spec.setHostnameAsFqdn to false"
	}
	if over := taken + minLength - limit; over > 0 {
		return 0, field.Invalid(field.NewPath("metadata", "namespace"), n.ctx.Workload.Namespace, fmt.Sprintf(
			"under cluster domain %s, a pod's full name needs %d characters and the limit is %d; %s",
			n.ctx.Cluster.Domain, limit+over, limit, advice))
	}
	return limit - taken, nil
}

// validLabelPrefix makes name valid as the start of a Service's name, which has no dots and starts with a letter.
func validLabelPrefix(name string) string {
	if name < "a" {
		name = "end-" + name
	}
	return strings.ReplaceAll(name, ".", "-")
}

// withHashSuffix returns at most limit characters: as much of readable as fits, then a hash of identity.
func withHashSuffix(readable string, limit int, identity ...string) string {
	// Base 36 rather than hex, because every character here is taken from the readable part.
	const alphabet, letters = "abcdefghijklmnopqrstuvwxyz0123456789", 26
	sum, _ := strconv.ParseUint(names.Hash(16, identity...), 16, 64) // Sixteen hex digits always parse.
	var tag []byte
	for base := uint64(letters); len(tag) < min(limit, hashLength); base = uint64(len(alphabet)) {
		tag, sum = append(tag, alphabet[sum%base]), sum/base
	}
	readable = strings.TrimRight(readable[:min(len(readable), max(0, limit-hashLength-1))], "-")
	return strings.TrimPrefix(readable+"-"+string(tag), "-")
}
