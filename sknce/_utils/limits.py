"""The stated limits on input, which stop a wrong file before it fills the memory."""

import os
from dataclasses import dataclass

from sknce._utils.validation import check_int


@dataclass(frozen=True)
class Limit:
    """A bound that a keyword argument or an environment variable can move.

    It is not a global setting, because the worker processes of a search inherit the
    environment but would not see such a setting.
    """

    name: str
    default: int
    unit: str
    ceiling: int = 2**31 - 1

    @property
    def variable(self) -> str:
        return f"SKNCE_{self.name.upper()}"

    def get(self, argument: int | None = None) -> int:
        """Return the argument, else the environment's value, else the default."""
        if argument is not None:
            check_int(self.name, argument)
            return min(int(argument), self.ceiling)
        text = os.environ.get(self.variable, "").strip()
        if not text:
            return self.default
        if not text.isdecimal() or int(text) < 1:
            raise ValueError(
                f"{self.variable} must be a positive integer, got {text!r}. Unset it "
                f"to use the default of {self.default} {self.unit}."
            )
        return min(int(text), self.ceiling)

    def exceeded(self, what: str, value: int, *, keyword: bool = True) -> ValueError:
        """Return the error for input beyond ``value``. ``what`` must end in "than"."""
        argument = f"pass a larger {self.name} or " if keyword else ""
        return ValueError(
            f"{what} the limit of {value:,} {self.unit}. If the input is right, "
            f"{argument}set the environment variable {self.variable} higher."
        )


TOKEN_LENGTH = Limit("max_token_length", 2**20, "bytes")
LINE_LENGTH = Limit("max_line_length", 2**28, "bytes", ceiling=2**62)
DISTINCT_TOKENS = Limit("max_distinct_tokens", 20_000_000, "distinct tokens")
DIMENSIONS = Limit("max_dimensions", 2**16, "dimensions")
ARCHIVE_SIZE = Limit("max_archive_size", 2**34, "bytes", ceiling=2**62)
