package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/otelgpu/go-otelgpu/internal/atomicfile"
	"github.com/otelgpu/go-otelgpu/internal/live/injection"
)

func newLibraryCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "library [FILE]",
		Short: "Print the path of the injection library, or copy it to FILE",
		Long: `The injection library is what a program loads to be traced by otelgpu agent. It is
the ` + injection.FileName + ` beside this command, if there is one. Otherwise it is compiled
once into the user's cache, by the compiler in CC, which may be a cross compiler.

A copy comes with the folder ` + pythonFolder + ` beside it, which holds the vLLM
plug-in and the Python package. Put that folder on the program's PYTHONPATH.`,
		Example: `  # Put it on a volume that another container shares
  otelgpu library /otelgpu/` + injection.FileName,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			library, err := injection.Find(cmd.Context())
			if err != nil {
				return err
			}
			if len(args) > 0 {
				return copyLibrary(library, args[0])
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), library)
			return err
		},
	}
}

// copyLibrary replaces the file whole, since writing into a loaded library crashes its users.
func copyLibrary(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := writeWhole(to, content); err != nil || atomicfile.IsStream(to) {
		return err
	}
	return writePython(filepath.Join(filepath.Dir(to), pythonFolder))
}
