"""Makes the man page and the shell completions from what `stackfuse --help` prints."""
