package binaries

import (
	"fmt"
	"os"
	"runtime"
)

// FleetEnv chooses what the demo and test/e2e run on: "process" or "kind".
const FleetEnv = "FLOTILLA_FLEET"

// OnKind reports whether kind was asked for, or is the only choice: control planes run only on Linux.
func OnKind() (bool, error) {
	switch choice := os.Getenv(FleetEnv); {
	case choice == "":
		return runtime.GOOS != "linux", nil
	case choice == "kind":
		return true, nil
	case choice != "process":
		return false, fmt.Errorf("%s is %q: use process or kind", FleetEnv, choice)
	case runtime.GOOS != "linux":
		return false, fmt.Errorf("the process fleet runs only on Linux: use %s=kind", FleetEnv)
	}
	return false, nil
}
