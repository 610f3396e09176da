"""The package's version, which stored runs record."""

VERSION = "0.3.0"
