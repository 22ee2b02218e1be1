"""Labels from geometry, and the rules that turn a label into an ignore region."""
