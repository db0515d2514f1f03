import pytest


def pytest_collection_modifyitems(items):
    """The fits here are cut short on purpose."""
    mark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
    for item in items:
        if item.path.parent.name == "tables":
            item.add_marker(mark)
