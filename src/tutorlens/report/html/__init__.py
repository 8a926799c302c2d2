"""The report to forward: one static HTML file, with its tables beside it."""
