"""Runs the command line for `python -m rllib_parse`."""

from rllib_parse.cli import main

main()
