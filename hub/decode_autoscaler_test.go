package hub

import "encoding/json"

const cpuMetric = `{"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}}`

// completeMetrics makes the types in a FleetAutoscaler's sample spec agree with the fields that are set, as its rules demand.
func completeMetrics(spec any) {
	fields, _ := spec.(map[string]any)
	metrics, _ := fields["metrics"].([]any)
	metric, _ := metrics[0].(map[string]any)
	source, _ := metric["resource"].(map[string]any)
	if container, isSet := metric["containerResource"].(map[string]any); isSet {
		metric["type"], source = "ContainerResource", container
	}
	switch target, _ := source["target"].(map[string]any); {
	case target == nil:
		metrics[0] = json.RawMessage(cpuMetric)
	case target["averageValue"] != nil:
		target["type"] = "AverageValue"
	case target["averageUtilization"] == nil:
		target["averageUtilization"] = 1
	}
}
