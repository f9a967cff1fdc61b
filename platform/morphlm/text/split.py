"""The train/validation split."""

import hashlib


def is_validation(sentence: str, fraction: float, seed: int) -> bool:
    """Decided by the normalised text alone, so duplicates stay together however it is sharded."""
    digest = hashlib.blake2b(sentence.encode(), digest_size=8, salt=seed.to_bytes(8)).digest()
    return int.from_bytes(digest) < fraction * 2**64
