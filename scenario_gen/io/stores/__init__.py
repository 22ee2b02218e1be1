"""Storage back ends for datasets."""
