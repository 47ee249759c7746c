"""Export the Fraction of quicktions, a compiled `fractions.Fraction` that is three times as fast.

quicktions has no type annotations, so type checkers get the standard library's class.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fractions import Fraction
else:
    from quicktions import Fraction

__all__ = ["Fraction"]
