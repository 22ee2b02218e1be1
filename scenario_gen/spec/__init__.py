"""The scenario language: YAML as pure data."""
