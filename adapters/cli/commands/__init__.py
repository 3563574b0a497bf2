"""One file for each group of commands. A command imports slow modules only when it runs, to keep `--help` fast."""
