// Command apidiff prints the incompatible changes to the importable packages of a Go module, one to a line.
// Its arguments are the folders of the old and the new version.
//
// The command of the same name in golang.org/x/exp type-checks every dependency from source, and also
// compares main packages. This one reads the compiler's export data from the build cache.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "apidiff:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 2 {
		return errors.New("give the folders of the old and the new module")
	}
	before, err := load(args[0])
	if err != nil {
		return fmt.Errorf("loading %s: %w", args[0], err)
	}
	after, err := load(args[1])
	if err != nil {
		return fmt.Errorf("loading %s: %w", args[1], err)
	}
	if before.Path != after.Path {
		fmt.Printf("module %s: renamed to %s\n", before.Path, after.Path)
	}
	for _, change := range apidiff.ModuleChanges(before, after).Changes {
		if !change.Compatible {
			fmt.Println(change.Message)
		}
	}
	return nil
}

// load compiles only the packages that another module can import.
func load(dir string) (*apidiff.Module, error) {
	all, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedName | packages.NeedFiles | packages.NeedModule}, "./...")
	if err != nil {
		return nil, err
	}
	module := &apidiff.Module{}
	var importable []string
	for _, pkg := range all {
		if pkg.Module != nil && pkg.Name != "main" && len(pkg.GoFiles) > 0 && !slices.Contains(strings.Split(pkg.PkgPath, "/"), "internal") {
			module.Path, importable = pkg.Module.Path, append(importable, pkg.PkgPath)
		}
	}
	if len(importable) == 0 {
		return nil, errors.New("it has no importable package")
	}
	typed, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedName | packages.NeedTypes}, importable...)
	if err != nil {
		return nil, err
	}
	for _, pkg := range typed {
		if len(pkg.Errors) > 0 {
			return nil, pkg.Errors[0]
		}
		module.Packages = append(module.Packages, pkg.Types)
	}
	return module, nil
}
