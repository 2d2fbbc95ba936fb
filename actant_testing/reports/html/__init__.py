"""The page that `--html` writes: one file, with no script and nothing to fetch."""
