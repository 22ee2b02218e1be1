"""The definitions that every other package shares."""

VERSION = "0.2.0"
