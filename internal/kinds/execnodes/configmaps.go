package execnodes

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/ytconfig"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// configRole tells the two ConfigMaps apart in their names.
type configRole string

const (
	nodeConfig configRole = "-config"
	jobsConfig configRole = "-jobs-config"
)

func (n nodeGroup) nodeFiles() map[string]yson.Map {
	return map[string]yson.Map{ytconfig.NodeFile: ytconfig.Node(n.RemoteExecNodesFields, n.ctx.Inputs.Ytsaurus[n.RemoteClusterSpec.Name])}
}

// configMapPrefix is a ConfigMap's name without its hash.
func (n nodeGroup) configMapPrefix(r configRole) string {
	return component + string(r) + "-" + n.ctx.Workload.Name
}

// patchKeys lists the entries of configOverrides that patch a file, in order. The second key is the one that
// the YTsaurus operator uses, so overrides written for the operator still apply.
func (n nodeGroup) patchKeys(r configRole, file string) []string {
	return []string{file, component + n.group() + string(r) + "--" + file, n.configMapPrefix(r) + "--" + file}
}

// configMap patches and encodes files. Its name ends in a hash of the content, so that a restarted pod of
// an earlier revision still finds its own config. It leaves the patched configs in files.
func (n nodeGroup) configMap(r configRole, files map[string]yson.Map) (*corev1.ConfigMap, error) {
	data := map[string]string{}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		config := files[file]
		var err error
		if data[file], err = ytconfig.Encode(file, config); err != nil {
			return nil, field.Invalid(spec, field.OmitValueType{}, fmt.Sprintf("can't write %s: %v", file, err))
		}
		if n.ConfigOverrides == nil {
			continue
		}
		for _, key := range n.patchKeys(r, file) {
			patch := n.ctx.Inputs.ConfigMaps[n.ConfigOverrides.Name][key]
			if strings.TrimSpace(patch) == "" {
				continue
			}
			if config, err = patched(config, patch); err == nil {
				data[file], err = ytconfig.Encode(file, config)
			}
			if err != nil {
				return nil, field.Invalid(spec.Child("configOverrides", "name"), n.ConfigOverrides.Name, fmt.Sprintf("entry %s: %v", key, err))
			}
		}
		files[file] = config
	}
	var content []string
	for _, file := range slices.Sorted(maps.Keys(data)) {
		content = append(content, file, data[file])
	}
	return &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: n.metadata(n.configMapPrefix(r) + "-" + names.Hash(10, content...)),
		Data:       data,
	}, nil
}

func patched(config yson.Map, text string) (yson.Map, error) {
	value, err := yson.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("reading it as YSON: %w", err)
	}
	patch, ok := value.(yson.Map)
	if !ok {
		return nil, errors.New("must be a YSON map, such as {key = value}")
	}
	return yson.Merge(config, patch), nil
}
