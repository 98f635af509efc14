package revision

import (
	"cmp"
	"fmt"
)

// InvalidError is an error in a workload's spec, or in an object that the spec refers to. Only an edit fixes it.
type InvalidError struct {
	// Err names the field or the object.
	Err error
}

func (e *InvalidError) Error() string { return e.Err.Error() }
func (e *InvalidError) Unwrap() error { return e.Err }

func invalid(format string, args ...any) error {
	return &InvalidError{Err: fmt.Errorf(format, args...)}
}

// asInvalid wraps err in an *InvalidError, unless err is nil.
func asInvalid(err error) error {
	if err == nil {
		return nil
	}
	return &InvalidError{Err: err}
}

// MissingError says that the hub lacks an object that a workload needs.
type MissingError struct {
	Kind, Namespace, Name string
	// WasPropagated is true for a ConfigMap or Secret that the previous revision propagated.
	WasPropagated bool
	// Why is set if the object may exist but can't be used. It completes a sentence about the object.
	Why string
}

func (e *MissingError) Error() string {
	object := fmt.Sprintf("%s %s/%s", e.Kind, e.Namespace, e.Name)
	if e.WasPropagated {
		return object + ` was propagated with this workload, and is now gone or lacks the label flotilla.dev/propagate: "true"; ` +
			`restore it, or set that label to "false" if the spokes have their own`
	}
	return object + " " + cmp.Or(e.Why, "doesn't exist at the hub")
}
