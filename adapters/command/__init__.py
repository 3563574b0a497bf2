"""The Provider for any cloud, through a program that the operator writes. docs/command.md is the protocol."""
