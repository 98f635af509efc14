// Command generate writes the deep-copy functions, the CRDs, the API reference and the lists of kinds in deploy/.
// Its argument is the repository's root.
package main

import (
	"errors"
	"fmt"
	"os"

	"sigs.k8s.io/controller-tools/pkg/deepcopy"
	"sigs.k8s.io/controller-tools/pkg/genall"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New("give the repository's root as the only argument")
	}
	// Packages load from the working directory's module, so the CRDs follow the product's Kubernetes version.
	if err := os.Chdir(args[0]); err != nil {
		return err
	}
	var copies, crds genall.Generator = deepcopy.Generator{}, crdGenerator{}
	generators, err := genall.Generators{&copies, &crds}.ForRoots("./api/...")
	if err != nil {
		return fmt.Errorf("load the API packages: %w", err)
	}
	generators.OutputRules.Default = genall.OutputArtifacts{Config: "deploy"}
	if failed := generators.Run(); failed {
		return errors.New("the API packages have the errors above")
	}
	return nil
}
