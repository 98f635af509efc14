package execnodes

import (
	"path"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/ytconfig"
)

// The scripts are constants that take paths as arguments, so the shell never parses a user's text.
// They must not contain "$$", or "$(NAME)" for a variable NAME, because the kubelet would rewrite those.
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

// placeholders lists what the shell function fill replaces.
var placeholders = []string{"{K8S_POD_NAME}", "{K8S_POD_NAMESPACE}", "{K8S_NODE_NAME}", "{POD_FQDN}", "{POD_SHORT_HOSTNAME}"}

func (n nodeGroup) prepareLocations() corev1.Container {
	var dirs []string
	for _, l := range n.Locations {
		dirs = append(dirs, l.Path)
	}
	return n.script("prepare-locations", prepareLocationsScript, dirs...)
}

func (n nodeGroup) postprocessConfig() corev1.Container {
	return n.script("postprocess-config", postprocessConfigScript,
		path.Join(templateDir, ytconfig.NodeFile), path.Join(ytconfig.ConfigDir, ytconfig.NodeFile))
}

func (n nodeGroup) script(name, script string, args ...string) corev1.Container {
	command := []string{"bash", "-c", script, name}
	for _, arg := range args {
		command = append(command, escapeForKubelet(arg))
	}
	return n.container(name, roleInit, command)
}
