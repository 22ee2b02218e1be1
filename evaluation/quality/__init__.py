"""Image metrics, as in Table I of MIVIFI."""
