// Package version tells which build of Flotilla is running.
package version

import "runtime/debug"

// String is the module's version as the Go toolchain recorded it, or "dev".
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
