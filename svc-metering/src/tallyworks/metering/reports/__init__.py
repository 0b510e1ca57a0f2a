"""Reading the ledger: sums from its daily rollup, and its rows in bulk."""
