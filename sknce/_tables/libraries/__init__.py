"""What differs among the libraries of data frames, each of which is imported on use.

narwhals hides details of a dtype that must come back, such as the order of categories.
So each module here has the same functions, on its library's own columns:

``read(name, column, table)``
    Returns the RawColumn. Its labels may be blank or unused.
``build(values, gaps, form)``
    Returns a column of the form's dtype, or of the nearest if it is another library's.
``categorize(categories, codes, form)``
    Returns a column of categories from a built column, and codes that are -1 at a gap.
``splice(column, cells, rows)``
    Returns these rows of the two columns put end to end, in a dtype that holds both.
``make_frame(columns)``, ``with_columns(frame, columns)``
    Return a frame of columns by name, and a copy with columns replaced by position.
"""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def load(library: str) -> ModuleType:
    """Return the module for "pandas", "polars" or "pyarrow"."""
    if find_spec(library) is None:
        raise ImportError(
            f"A data frame needs {library}. Install it, or pass as_frame=False."
        )
    return import_module(f"{__name__}.for_{library}")
