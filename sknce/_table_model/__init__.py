"""The model of tables, and what the estimators that are built on it share."""

from sknce._table_model.fitting import Trained, fit_table_model
from sknce._table_model.model import TableModel
from sknce._table_model.settings import Settings

__all__ = ["Settings", "TableModel", "Trained", "fit_table_model"]
