"""The command line: flags in, one library call, output out."""
