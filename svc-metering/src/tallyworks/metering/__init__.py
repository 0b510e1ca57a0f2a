"""Budgets, holds, the ledger and every call to a model."""
