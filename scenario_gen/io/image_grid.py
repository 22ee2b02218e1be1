"""Lays out images in titled rows."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

_BACKGROUND_COLOR = (24, 24, 24)
_TITLE_HEIGHT_PX = 20


def make_image_grid(rows: Sequence[tuple[str, Sequence[Image.Image]]]) -> Image.Image:
    """Returns one image of `rows`, each of which is a title and the tiles to place below it."""
    row_heights = [_TITLE_HEIGHT_PX + max(tile.height for tile in tiles) for _, tiles in rows]
    width = max((sum(tile.width for tile in tiles) for _, tiles in rows), default=1)
    grid = Image.new("RGB", (width, max(sum(row_heights), 1)), _BACKGROUND_COLOR)
    draw = ImageDraw.Draw(grid)
    font = ImageFont.load_default(14)
    top = 0
    for (title, tiles), row_height in zip(rows, row_heights, strict=True):
        draw.text((4, top + 2), " ".join(title.split()), "white", font)
        left = 0
        for tile in tiles:
            grid.paste(tile, (left, top + _TITLE_HEIGHT_PX))
            left += tile.width
        top += row_height
    return grid
