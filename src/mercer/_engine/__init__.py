"""The compiled engine: the tile driver, tile sources, and the jobs that consume them."""
