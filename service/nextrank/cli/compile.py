"""`nextrank compile`."""

from time import perf_counter


def compile_code() -> None:
    """Compile the numerical code now, so that the first `train` or `serve` need not."""
    from nextrank.errors import ConfigError
    from nextrank.fusion.compiling import is_compiled
    from nextrank.selftest.compiling import compile_everything

    started = perf_counter()
    compile_everything()
    if not is_compiled():
        raise ConfigError("The result could not be kept. Set NUMBA_CACHE_DIR to a writable folder.")
    print(f"The code is compiled and cached. That took {perf_counter() - started:.0f} s.")
