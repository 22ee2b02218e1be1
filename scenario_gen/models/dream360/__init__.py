"""The networks of "Dream360: Diverse and Immersive Outdoor Virtual Scene Creation"."""
