"""The compiled engine: the tile driver, tile sources, and the jobs that consume them."""

from mercer._engine.binding import unbound

with unbound():  # GCC's runtime chooses its places as it is loaded
    from mercer._engine import driver  # noqa: F401
