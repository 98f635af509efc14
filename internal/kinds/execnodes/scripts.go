package execnodes

import (
	"path"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/ytconfig"
)

// The scripts are constants that take paths as arguments, so the shell never parses a user's text.
// They must hold no "$$" and no "$(NAME)" of a variable, which the kubelet would rewrite.
const (
	// fill replaces the placeholders in $text. It runs hostname only on demand, as -f can wait on DNS and fail.
	fillFunction = `set -euo pipefail
export LC_ALL=C
fill() {
  local name value
  for name in K8S_POD_NAME K8S_POD_NAMESPACE K8S_NODE_NAME POD_FQDN POD_SHORT_HOSTNAME; do
    [[ $text == *"{$name}"* ]] || continue
    case $name in
      POD_FQDN) value=$(hostname -f) ;;
      POD_SHORT_HOSTNAME) value=$(hostname -s) ;;
      *) value=${!name} ;;
    esac
    text=${text//"{$name}"/"$value"}
  done
}
`
	prepareLocationsScript = fillFunction + `for text in "$@"; do
  fill
  mkdir -p -- "$text"
done
`
	postprocessConfigScript = fillFunction + `text=$(cat -- "$1")
fill
printf '%s\n' "$text" > "$2"
`
)

// placeholders are those that fill replaces.
var placeholders = []string{"{K8S_POD_NAME}", "{K8S_POD_NAMESPACE}", "{K8S_NODE_NAME}", "{POD_FQDN}", "{POD_SHORT_HOSTNAME}"}

func (n nodes) prepareLocations() corev1.Container {
	var dirs []string
	for _, l := range n.Locations {
		dirs = append(dirs, l.Path)
	}
	return n.script("prepare-locations", prepareLocationsScript, dirs...)
}

func (n nodes) postprocessConfig() corev1.Container {
	return n.script("postprocess-config", postprocessConfigScript,
		path.Join(templateDir, ytconfig.NodeFile), path.Join(ytconfig.ConfigDir, ytconfig.NodeFile))
}

func (n nodes) script(name, script string, args ...string) corev1.Container {
	command := []string{"bash", "-c", script, name}
	for _, arg := range args {
		command = append(command, literal(arg))
	}
	return n.container(name, prepares, command)
}
