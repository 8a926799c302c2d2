"""Files and frames, each opened as a `Table`: a header, and cells in batches."""
