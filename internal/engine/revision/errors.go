package revision

import (
	"cmp"
	"fmt"
)

// InvalidError is a fault in a workload's spec, or in an object that it names. Only an edit mends it.
type InvalidError struct {
	// Err names the field or the object.
	Err error
}

func (e *InvalidError) Error() string { return e.Err.Error() }
func (e *InvalidError) Unwrap() error { return e.Err }

func invalid(format string, args ...any) error {
	return &InvalidError{Err: fmt.Errorf(format, args...)}
}

// MissingError says that the hub lacks an object that a workload needs.
type MissingError struct {
	Kind, Namespace, Name string
	// Travelled is true for a ConfigMap or Secret that went to the spokes with the previous revision.
	Travelled bool
	// Why, if set, completes a sentence about an object that is of no use as it is.
	Why string
}

func (e *MissingError) Error() string {
	object := fmt.Sprintf("%s %s/%s", e.Kind, e.Namespace, e.Name)
	if e.Travelled {
		return object + ` travelled with this workload, and is now gone or lacks the label flotilla.dev/propagate: "true"; ` +
			`restore it, or set that label to "false" if the spokes have their own`
	}
	return object + " " + cmp.Or(e.Why, "doesn't exist at the hub")
}
