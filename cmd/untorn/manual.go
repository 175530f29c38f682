//go:build ignore

// Built together with the program's files, this one makes it write its manual pages
// into the folder that its argument names. scripts/package does that with a copy of
// go.mod, so that untorn's users do not need the modules of cobra/doc.
package main

import (
	"log"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

func init() {
	root := newRootCommand()
	root.DisableAutoGenTag = true
	escapeMarkdown(root)
	header := &doc.GenManHeader{Section: "1", Source: "untorn", Manual: "untorn manual"}
	if err := doc.GenManTree(root, header, os.Args[1]); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

// escapeMarkdown keeps help, which is plain text, from being read as markup.
func escapeMarkdown(cmd *cobra.Command) {
	cmd.Long = strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "<", `\<`).Replace(cmd.Long)
	for _, child := range cmd.Commands() {
		escapeMarkdown(child)
	}
}
