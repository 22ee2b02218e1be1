"""Random streams addressed by key, so that no stream depends on which others are used."""

import hashlib

import numpy as np


def derive_seed(*key: int | str) -> int:
    """Returns a 63-bit seed that depends only on `key`."""
    text = "\x1f".join(map(str, key))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "big") >> 1


def create_rng(*key: int | str) -> np.random.Generator:
    """Returns a generator whose stream depends only on `key`."""
    return np.random.default_rng(derive_seed(*key))
