"""Random trials. Each function that is marked `draws` makes one, with any attributes, types, sizes
and opset. Importing a family adds its functions to DRAWS."""

from . import elements, first_opsets, images, indexing, sequences, signals, training  # noqa: F401
from .dice import DRAWS, Dice

__all__ = ["DRAWS", "Dice"]
