"""The networks of "Embedding Novel Views in a Single JPEG Image"."""
