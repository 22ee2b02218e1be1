"""Image comparisons for tests."""

import numpy as np


def compute_psnr_db(first, second, mask=...):
    """Returns the peak signal-to-noise ratio of two uint8 images, over the pixels that `mask` selects."""
    mean_squared_error = np.square(first.astype(float) - second)[mask].mean()
    return 10 * np.log10(255**2 / max(mean_squared_error, 1e-6))
