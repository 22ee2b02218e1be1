"""Detection metrics, slices and the gate."""
