"""The compiled engine: the tile driver, tile sources, and the jobs that consume them."""

from mercer._engine.binding import unbound

# GCC's runtime chooses its places as it is loaded, and LLVM's when it is first asked anything.
with unbound() as is_binding:
    from mercer._engine import driver

    if is_binding:
        driver.openmp_limit()
