"""Providers, models, prices, bindings and sealed keys."""
