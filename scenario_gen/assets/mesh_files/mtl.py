"""Reads the diffuse color and the opacity of the materials in a Wavefront MTL file."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from scenario_gen.assets.mesh_files.dependencies import DependencyReader, require_dependency
from scenario_gen.assets.mesh_files.obj_statements import iter_statements, parse_numbers
from scenario_gen.assets.mesh_files.surface import (
    BLEND_ALPHA_CUTOFF,
    DEFAULT_ALBEDO,
    MIN_VISIBLE_OPACITY,
    Surface,
    TextureLayer,
    WrapMode,
)
from scenario_gen.core.errors import InputError

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# One option of a texture statement, with its arguments. The file name that follows may contain spaces.
_OPTION_PATTERN = re.compile(
    rf"-(?:(o|s|t|mm)((?:\s+{_NUMBER}){{1,3}})"
    r"|(blendu|blendv|bm|boost|cc|clamp|colorspace|imfchan|texres|type)\s+(\S+))\s+"
)
_LUMINANCE_WEIGHTS = np.array([0.2126, 0.7152, 0.0722], np.float32)


@dataclass(frozen=True)
class _TextureMap:
    path: Path
    offset: np.ndarray  # (2,)
    scale: np.ndarray  # (2,)
    wrap_mode: WrapMode
    channel: str | None  # the argument of -imfchan

    def build_layer(self, texels: np.ndarray, uvs: np.ndarray) -> TextureLayer:
        u, v = np.moveaxis(uvs * self.scale + self.offset, 2, 0)
        return TextureLayer(texels, np.dstack([u, 1 - v]), (self.wrap_mode, self.wrap_mode))


@dataclass
class MtlMaterial:
    """The statements of one material. They are parsed on use, so an unused material's textures need not exist."""

    library_path: Path = Path()
    statements: dict[str, tuple[int, str]] = field(default_factory=dict)  # the line number and arguments by keyword

    def build_surface(
        self,
        triangles: np.ndarray,
        uvs: np.ndarray | None,
        vertex_colors: np.ndarray,
        load_texture: Callable[[Path], np.ndarray],
    ) -> Surface:
        """Builds the surface of (F, 3, 3) `triangles`. The (F, 3, 3) linear `vertex_colors` are NaN where absent.

        The color is that of `map_Kd`, or else the vertex color, or else `Kd`. They are not multiplied, since exporters
        write a placeholder `Kd` beside a texture.
        """
        opacity = self._parse_opacity()
        if opacity < MIN_VISIBLE_OPACITY:
            return Surface(triangles, np.zeros(4), alpha_cutoff=BLEND_ALPHA_CUTOFF)
        diffuse_color = self._parse_numbers("kd", (1, 3)) or [DEFAULT_ALBEDO]
        colors = np.where(np.isnan(vertex_colors), diffuse_color, vertex_colors)
        layers = []
        alpha_cutoff = 0.0
        if uvs is not None:
            color_map = self._parse_texture_map("map_kd")
            if color_map:
                colors = np.ones_like(colors)
                texels = load_texture(color_map.path).copy()
                texels[..., 3] = 255  # only map_d gives opacity
                layers.append(color_map.build_layer(texels, uvs))
            opacity_map = self._parse_texture_map("map_d")
            if opacity_map:
                is_color_texture = color_map is not None and color_map.path == opacity_map.path
                texels = _extract_opacity(load_texture(opacity_map.path), opacity_map.channel, is_color_texture)
                layers.append(opacity_map.build_layer(texels, uvs))
                alpha_cutoff = BLEND_ALPHA_CUTOFF
        rgba = np.dstack([colors, np.ones(colors.shape[:2])])
        return Surface(triangles, rgba, tuple(layers), alpha_cutoff, opacity)

    def _describe(self, keyword: str) -> str:
        return f"{self.library_path.name}:{self.statements[keyword][0]}: {keyword.replace('kd', 'Kd')}"

    def _parse_numbers(self, keyword: str, allowed_counts: tuple[int, ...]) -> list[float] | None:
        if keyword not in self.statements:
            return None
        _, arguments = self.statements[keyword]
        try:
            numbers = parse_numbers(arguments, allowed_counts)
        except ValueError as error:
            raise InputError(f"{self._describe(keyword)} {error}.") from None
        if not all(0 <= number <= 1.001 for number in numbers):
            raise InputError(f"{self._describe(keyword)} must be in [0, 1]; got {arguments}.")
        return numbers

    def _parse_opacity(self) -> float:
        # Exporters disagree on the sense of Tr, so d takes precedence.
        if dissolve := self._parse_numbers("d", (1,)):
            return dissolve[0]
        if transparency := self._parse_numbers("tr", (1,)):
            return 1 - transparency[0]
        return 1.0

    def _parse_texture_map(self, keyword: str) -> _TextureMap | None:
        _, arguments = self.statements.get(keyword, (0, ""))
        if arguments in ("", "."):  # Blender writes "." for an image that has no file
            return None
        options = {}
        while match := _OPTION_PATTERN.match(arguments):
            options[match[1] or match[3]] = (match[2] or match[4]).lower().split()
            arguments = arguments[match.end() :]
        for name, neutral_values in (("t", [0, 0, 0]), ("mm", [0, 1])):
            values = list(map(float, options.get(name, [])))
            if values != neutral_values[: len(values)]:
                raise InputError(
                    f"{self._describe(keyword)} option -{name} {' '.join(options[name])} is not supported."
                )
        channel = options.get("imfchan", [None])[0]
        if channel not in (None, "r", "g", "b", "m", "l"):
            raise InputError(f"{self._describe(keyword)} option -imfchan must be r, g, b, m or l; got {channel}.")
        description = f"{self._describe(keyword)} texture"
        return _TextureMap(
            path=require_dependency(self.library_path.parent, arguments.strip('"'), description),
            offset=np.array([*options.get("o", []), 0, 0][:2], float),
            scale=np.array([*options.get("s", []), 1, 1][:2], float),
            wrap_mode="clamp" if options.get("clamp") == ["on"] else "repeat",
            channel=channel,
        )


def _extract_opacity(texels: np.ndarray, channel: str | None, is_color_texture: bool) -> np.ndarray:
    """Returns white RGBA texels whose alpha is the opacity that the image `texels` of a `map_d` encodes."""
    if channel is None:
        channel = "m" if is_color_texture or texels[..., 3].min() < 255 else "l"
    output = np.full_like(texels, 255)
    if channel == "l":
        output[..., 3] = np.rint(texels[..., :3] @ _LUMINANCE_WEIGHTS)
    else:
        output[..., 3] = texels[..., "rgbm".index(channel)]
    return output


def read_mtl_materials(path: Path, reader: DependencyReader) -> dict[str, MtlMaterial]:
    """Returns the materials of the MTL file `path` by name."""
    materials: dict[str, MtlMaterial] = {}
    material = MtlMaterial(path)
    for line_number, keyword, arguments in iter_statements(reader.read_file(path), path.name):
        if keyword == "newmtl":
            material = MtlMaterial(path)
            materials[arguments] = material
        else:
            material.statements[keyword] = (line_number, arguments)
    return materials
