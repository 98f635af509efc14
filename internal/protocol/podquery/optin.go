package podquery

// A spoke's owner opts in with a ConfigMap in the agent's namespace. Rights alone wouldn't do, because a kubeconfig in
// push mode may have more than was meant.
const (
	// OptInName is the name of that ConfigMap.
	OptInName = "flotilla-logs"
	// OptInKey is "true" in its data.
	OptInKey = "enabled"
)
