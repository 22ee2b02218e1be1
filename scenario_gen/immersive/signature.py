"""The signature of an MPI-JPEG: a periodic pattern in the pilot DCT coefficient of each JPEG block.

It identifies the checkpoint and the layout, and reveals the crop, gain or resize that the decoder must undo.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.fft import dct

from scenario_gen.core.errors import InputError
from scenario_gen.core.seeds import create_rng
from scenario_gen.models.mpi_jpeg.carriers import PILOT_COEFFICIENT
from scenario_gen.models.mpi_jpeg.differentiable_jpeg import JPEG_BLOCK_PX

_PERIOD_BLOCKS = 8
_PERIOD_PX = _PERIOD_BLOCKS * JPEG_BLOCK_PX
_SEARCH_SIZE_PX = 640  # of the top-left square that is searched
_COARSE_GAINS = np.geomspace(0.6, 1.6, 33)
_FINE_GAINS = np.geomspace(0.55, 1.7, 480)
_MIN_RESIZE_SCALE = 0.62
_MAX_RESIZE_SCALE = 1.3
_DCT_BASIS = dct(np.eye(JPEG_BLOCK_PX, dtype=np.float32), norm="ortho", axis=0)


@dataclass(frozen=True)
class SignatureMatch:
    """A hypothesis of how an image was edited, and how well the signature supports it."""

    correlation: float  # with the checkpoint's pattern, in [-1, 1]; negative for a cubemap
    strength: float  # of any pattern with the signature's period
    size_px: tuple[int, int]  # before the image was resized
    offset_px: tuple[int, int]  # the left and top padding that realigns the image with its JPEG blocks
    gain: float = 1.0

    @property
    def is_cubemap(self) -> bool:
        return self.correlation < 0


def generate_pattern(checkpoint_digest: str, row_count: int, column_count: int) -> np.ndarray:
    """Returns the (`row_count`, `column_count`) float32 pattern of `checkpoint_digest`: ±1 for each JPEG block."""
    signs = create_rng("mpi-jpeg", checkpoint_digest).permutation(np.repeat([-1.0, 1.0], _PERIOD_BLOCKS**2 // 2))
    tile = signs.reshape(_PERIOD_BLOCKS, _PERIOD_BLOCKS).astype(np.float32)
    return tile[np.ix_(np.arange(row_count) % _PERIOD_BLOCKS, np.arange(column_count) % _PERIOD_BLOCKS)]


def _average_periods(values: np.ndarray, period: int) -> np.ndarray:
    """Returns the (`period`, `period`) mean of the complete tiles of the 2D `values`."""
    height, width = (size // period * period for size in values.shape)
    return values[:height, :width].reshape(height // period, period, -1, period).mean(axis=(0, 2))


class _SignatureSearch:
    def __init__(self, image: np.ndarray, checkpoint_digest: str, carrier_step: float) -> None:
        self.luma = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2GRAY)
        self.carrier_step = carrier_step
        self.pattern_spectrum = np.fft.rfft2(generate_pattern(checkpoint_digest, _PERIOD_BLOCKS, _PERIOD_BLOCKS)).conj()

    def compute_pilots(self, size_px: tuple[int, int]) -> np.ndarray:
        """Returns the pilot coefficient of the block at each pixel of the search area, after a resize to `size_px`."""
        scale_x, scale_y = np.divide(self.luma.shape[::-1], size_px)
        search_area = cv2.warpAffine(
            self.luma,
            np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2]]),
            np.minimum(size_px, _SEARCH_SIZE_PX).tolist(),
            flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        frequency_y, frequency_x = divmod(PILOT_COEFFICIENT, JPEG_BLOCK_PX)
        return cv2.sepFilter2D(search_area, -1, _DCT_BASIS[frequency_x], _DCT_BASIS[frequency_y], anchor=(0, 0))

    def match_pattern(
        self, pilots: np.ndarray, size_px: tuple[int, int], gain: float = 1, stride: int = 1
    ) -> SignatureMatch:
        """Returns the match at the best offset. A `stride` of JPEG_BLOCK_PX tests only the uncropped alignment."""
        signs = np.sin(pilots[::stride, ::stride] * np.float32(2 * np.pi / self.carrier_step / gain))
        offset_count = JPEG_BLOCK_PX // stride
        tiles = _average_periods(signs, _PERIOD_BLOCKS * offset_count)
        tiles = tiles.reshape(_PERIOD_BLOCKS, offset_count, _PERIOD_BLOCKS, offset_count).transpose(1, 3, 0, 2)
        correlations = np.fft.irfft2(np.fft.rfft2(tiles) * self.pattern_spectrum) / _PERIOD_BLOCKS**2
        best_index = np.unravel_index(np.abs(correlations).argmax(), correlations.shape)
        row, column = best_index[:2]
        return SignatureMatch(
            correlation=float(correlations[best_index]),
            strength=float(np.abs(tiles[row, column]).mean()),
            size_px=size_px,
            offset_px=(int(-column % JPEG_BLOCK_PX), int(-row % JPEG_BLOCK_PX)),
            gain=gain,
        )

    def iter_candidates(self) -> Iterator[list[SignatureMatch]]:
        """Yields the matches for a crop, for a crop with a gain, and for a resize, in order of cost."""
        height, width = self.luma.shape
        pilots = self.compute_pilots((width, height))
        yield [self.match_pattern(pilots, (width, height))]
        yield [self.match_pattern(pilots, (width, height), gain) for gain in _COARSE_GAINS]
        yield [
            self.match_pattern(self.compute_pilots(size_px), size_px, stride=JPEG_BLOCK_PX)
            for size_px in _iter_original_sizes(width, height)
        ]

    def refine_gain(self, match: SignatureMatch) -> SignatureMatch:
        """Returns `match` with the best of _FINE_GAINS, or with a gain of 1 unless that fits clearly worse."""
        left, top = (-offset % JPEG_BLOCK_PX for offset in match.offset_px)
        pilots = self.compute_pilots(match.size_px)[top::JPEG_BLOCK_PX, left::JPEG_BLOCK_PX]
        signs = np.sign(_average_periods(np.sin(pilots * (2 * np.pi / self.carrier_step / match.gain)), _PERIOD_BLOCKS))
        pattern = np.tile(signs, [size // _PERIOD_BLOCKS for size in pilots.shape])
        demodulated = (pilots[: pattern.shape[0], : pattern.shape[1]] * pattern).ravel()
        # Small coefficients fit any gain, and their quantization would bias the estimate.
        demodulated = demodulated[np.abs(demodulated) > self.carrier_step / 2]
        gains = np.append(1, _FINE_GAINS).astype(np.float32)
        scores = np.sin(demodulated * (2 * np.pi / self.carrier_step / gains[:, None])).sum(axis=1)
        is_significant = scores.max() > 1.03 * scores[0] + 8
        return replace(match, gain=float(gains[scores.argmax()]) if is_significant else 1.0)


def _iter_original_sizes(width: int, height: int) -> Iterator[tuple[int, int]]:
    """Yields each size that a uniform resize within the supported scales rounds to `width` and `height`."""
    for original_width in range(max(round(width / _MAX_RESIZE_SCALE), _PERIOD_PX), round(width / _MIN_RESIZE_SCALE)):
        min_height = max(int((height - 0.5) * original_width / (width + 0.5)) + 1, _PERIOD_PX)
        max_height = int((height + 0.5) * original_width / (width - 0.5))
        for original_height in range(min_height, max_height + 1):
            yield original_width, original_height


def detect_signature(image: np.ndarray, checkpoint_digest: str, carrier_step: float) -> SignatureMatch:
    """Returns the match of the (H, W, 3) uint8 `image` with the signature of `checkpoint_digest` at `carrier_step`.

    Raises InputError, whose message continues a file name, if `image` does not have that signature.
    """
    height, width = image.shape[:2]
    if min(width, height) < _PERIOD_PX:
        raise InputError(f"is {width} × {height} px; an MPI-JPEG is at least {_PERIOD_PX} px wide and high.")
    search = _SignatureSearch(image, checkpoint_digest, carrier_step)
    period_count = np.prod(np.minimum(image.shape[:2], _SEARCH_SIZE_PX) // _PERIOD_PX)
    noise_std = 0.71 / np.sqrt(period_count)  # of one element of the averaged tile, in an image with no signature
    for matches in filter(None, search.iter_candidates()):
        best_match = max(matches, key=lambda match: abs(match.correlation))
        if abs(best_match.correlation) > max(5.5 * noise_std / _PERIOD_BLOCKS, 0.7 * best_match.strength, 0.15):
            return search.refine_gain(best_match)
        if max(match.strength for match in matches) > max(1.3 * noise_std, 0.55):
            raise InputError("was made with another MPI-JPEG checkpoint. Set checkpoint to that one.")
    raise InputError("is an ordinary image, or has been edited too much: it contains no planes.")
