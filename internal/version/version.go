// Package version tells which build of Flotilla is running.
package version

import "runtime/debug"

// stamped is set by the linker, in "make image" and "make dist".
var stamped string

// String is the stamped version, or else the module's as the Go toolchain recorded it, or else "dev".
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
