"""File, image, array and URL input and output."""
