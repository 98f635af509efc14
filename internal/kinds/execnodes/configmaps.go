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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/ytconfig"
	"github.com/flotilla-fleet/flotilla/internal/yson"
)

func (n nodes) configMaps() ([]client.Object, error) {
	node := ytconfig.Node(n.RemoteExecNodesFields, n.ctx.Inputs.Ytsaurus[n.RemoteClusterSpec.Name])
	config, err := n.configMap(n.names.config, component+n.group()+"-config", map[string]yson.Map{ytconfig.NodeFile: node})
	if err != nil {
		return nil, err
	}
	if !n.cri.Managed() {
		return []client.Object{config}, nil
	}
	jobs, err := n.configMap(n.names.jobsConfig, component+n.group()+"-jobs-config", n.cri.Files())
	return []client.Object{config, jobs}, err
}

// configMap patches and encodes files. Overrides written for the YTsaurus operator know the ConfigMap
// by operatorName, and still apply.
func (n nodes) configMap(name, operatorName string, files map[string]yson.Map) (*corev1.ConfigMap, error) {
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
		for _, key := range []string{file, operatorName + "--" + file, name + "--" + file} {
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
	}
	return &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: n.metadata(name),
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
