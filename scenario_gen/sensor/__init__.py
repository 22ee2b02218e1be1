"""The camera model that follows every renderer: optics, soiling, noise and tone mapping."""
