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
	// maxStatefulSetName leaves room for a hash in the label controller-revision-hash.
	maxStatefulSetName = 52
	// lastOrdinal ends the longest pod name. Names can't depend on the share, or scaling would change them.
	lastOrdinal = "-99999"
	tagLength   = 6
	// minStatefulSetName lets the names fit every namespace that the YTsaurus operator's fit.
	minStatefulSetName = 3
)

type childNames struct {
	statefulSet, headless, monitoring string
	// These two are known once the configs are written.
	config, jobsConfig string
}

// group is the suffix that the node group adds to names and labels.
func (n nodes) group() string {
	if n.Name == "" || n.Name == "default" {
		return ""
	}
	return "-" + n.Name
}

// namespaceDomain follows a Service's name in DNS.
func (n nodes) namespaceDomain() string {
	return "." + n.ctx.Workload.Namespace + ".svc." + n.ctx.Cluster.Domain
}

// chooseNames names the objects. A node's address is <StatefulSet>-<ordinal>.<Service> and the
// namespace's domain, and both names end in a hash that covers the workload and the cluster.
func (n nodes) chooseNames() (childNames, error) {
	room, err := n.roomForNames()
	if err != nil {
		return childNames{}, err
	}
	workload, cluster := n.ctx.Workload.Name, n.ctx.Cluster.Name
	set, service := workload+n.group(), cluster+"-"+workload
	if !ptr.Deref(n.UseShortNames, true) {
		set, service = "end"+n.group()+"-"+workload, "exec-nodes"+n.group()+"-"+service
	}
	set, service = startOfLabel(set), startOfLabel(service)

	// Each name gets half of the room, and what the other leaves of its half.
	forSet := min(len(set)+1+tagLength, maxStatefulSetName)
	forService := min(max(tagLength, room/2, room-forSet), validation.DNS1035LabelMaxLength)
	headless := tagged(service, forService, workload, cluster)

	// A StatefulSet can't change its selector, Service or claims, so with those it gets a new name.
	claims, err := json.Marshal(n.claimTemplates())
	if err != nil {
		return childNames{}, field.InternalError(spec.Child("volumeClaimTemplates"), err)
	}
	monitoring := component + "-monitoring-" + workload
	if len(validation.IsDNS1035Label(monitoring)) > 0 {
		monitoring = tagged(startOfLabel(monitoring), validation.DNS1035LabelMaxLength, workload)
	}
	return childNames{
		statefulSet: tagged(set, min(forSet, room-len(headless)), workload, cluster, n.group(), headless, string(claims)),
		headless:    headless,
		monitoring:  monitoring,
	}, nil
}

// roomForNames is how many characters the StatefulSet and its Service may have between them.
func (n nodes) roomForNames() (int, error) {
	const least = minStatefulSetName + tagLength
	taken := len(lastOrdinal + "." + n.namespaceDomain())
	limit, advice := validation.DNS1123SubdomainMaxLength, "use a shorter namespace"
	// Where names can fit a host name they do, so that the two settings below don't rename anything.
	if taken+least <= maxHostname || (ptr.Deref(n.SetHostnameAsFQDN, true) && !n.HostNetwork) {
		limit, advice = maxHostname, advice+", or set spec.setHostnameAsFqdn to false"
	}
	if over := taken + least - limit; over > 0 {
		return 0, field.Invalid(field.NewPath("metadata", "namespace"), n.ctx.Workload.Namespace, fmt.Sprintf(
			"under cluster domain %s, a pod's full name needs %d characters and the limit is %d; %s",
			n.ctx.Cluster.Domain, limit+over, limit, advice))
	}
	return limit - taken, nil
}

// startOfLabel makes a name fit to begin a Service's, which has no dots and starts with a letter.
func startOfLabel(name string) string {
	if name < "a" {
		name = "end-" + name
	}
	return strings.ReplaceAll(name, ".", "-")
}

// tagged returns at most limit characters: as much of readable as fits, then a hash of identity.
func tagged(readable string, limit int, identity ...string) string {
	// Base 36 rather than hex, because every character here is taken from the readable part.
	const alphabet, letters = "abcdefghijklmnopqrstuvwxyz0123456789", 26
	sum, _ := strconv.ParseUint(names.Hash(16, identity...), 16, 64) // Sixteen hex digits always parse.
	var tag []byte
	for base := uint64(letters); len(tag) < min(limit, tagLength); base = uint64(len(alphabet)) {
		tag, sum = append(tag, alphabet[sum%base]), sum/base
	}
	readable = strings.TrimRight(readable[:min(len(readable), max(0, limit-tagLength-1))], "-")
	return strings.TrimPrefix(readable+"-"+string(tag), "-")
}
