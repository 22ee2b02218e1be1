"""Networks and their checkpoints."""

DINOV2 = "facebook/dinov2-small"  # the default feature extractor, a proxy for Inception and AlexNet
