package usage

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/spoke/internal/health/podusage"
)

// In push mode the hub holds all this, and a spoke may send anything.
const (
	// maxItemBytes is more than etcd lets a pod have.
	maxItemBytes  = 2 << 20
	maxContainers = 64
	maxNameLength = 63
)

// podMetrics has the fields of a PodMetrics that the agent reads. They are the same in v1 and v1beta1.
type podMetrics struct {
	Metadata struct {
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"metadata"`
	Timestamp  metav1.Time     `json:"timestamp"`
	Window     metav1.Duration `json:"window"`
	Containers []struct {
		Name  string `json:"name"`
		Usage struct {
			CPU    string `json:"cpu"`
			Memory string `json:"memory"`
		} `json:"usage"`
	} `json:"containers"`
}

// plausibleQuantity leaves out negative amounts, and exponents that would take minutes to parse. In push mode, the hub parses them.
var plausibleQuantity = regexp.MustCompile(`^[0-9.]{1,32}([A-Za-z]i?|[eE][-+]?[0-9]{1,2})?$`)

// decodeList reads a PodMetricsList one item at a time, and keeps only the wanted pods.
func decodeList(body io.Reader, wanted podNames) (samples, error) {
	limited := &io.LimitedReader{R: body, N: maxItemBytes}
	decoder, found := json.NewDecoder(limited), samples{}
	if start, err := decoder.Token(); err != nil || start != json.Delim('{') {
		return nil, errors.Join(errors.New("the answer is no JSON object"), err)
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err == nil && key == "items" {
			err = decodeItems(decoder, limited, wanted, found)
		} else if err == nil {
			err = decoder.Decode(&json.RawMessage{})
		}
		if err != nil {
			return nil, fmt.Errorf("decoding the list of PodMetrics: %w", err)
		}
	}
	// A list that was cut short has no closing brace.
	if _, err := decoder.Token(); err != nil {
		return nil, fmt.Errorf("decoding the list of PodMetrics: %w", err)
	}
	return found, nil
}

func decodeItems(decoder *json.Decoder, body *io.LimitedReader, wanted podNames, into samples) error {
	switch start, err := decoder.Token(); {
	case err != nil || start == nil:
		return err
	case start != json.Delim('['):
		return errors.New("items is no array")
	}
	for decoder.More() {
		var item podMetrics
		body.N = maxItemBytes
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		if namespace, name := item.Metadata.Namespace, item.Metadata.Name; wanted[namespace].Has(name) && len(item.Containers) <= maxContainers {
			if into[namespace] == nil {
				into[namespace] = map[string]podusage.Sample{}
			}
			into[namespace][name] = item.sample()
		}
	}
	_, err := decoder.Token()
	return err
}

// sample leaves out an amount that is no quantity, so that its pod counts as missing.
func (m *podMetrics) sample() podusage.Sample {
	sample := podusage.Sample{Time: m.Timestamp.Time, Window: m.Window.Duration}
	for _, c := range m.Containers {
		if len(c.Name) > maxNameLength {
			continue
		}
		usage := corev1.ResourceList{}
		for name, value := range map[corev1.ResourceName]string{corev1.ResourceCPU: c.Usage.CPU, corev1.ResourceMemory: c.Usage.Memory} {
			if !plausibleQuantity.MatchString(value) {
				continue
			}
			if quantity, err := resource.ParseQuantity(value); err == nil {
				usage[name] = quantity
			}
		}
		sample.Containers = append(sample.Containers, podusage.ContainerSample{Name: c.Name, Usage: usage})
	}
	return sample
}
