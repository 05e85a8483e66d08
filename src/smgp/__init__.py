"""Spectral graph analysis and matmul on interchangeable devices."""

__version__ = "0.1.0"
__all__ = ["optimize"]

# Importing `typing` for its own flag would take longer than the rest of this file. Type checkers know the name.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from smgp.executors.dispatch.decorator import optimize
else:

    def __getattr__(name: str) -> object:
        """`optimize` needs NumPy and SciPy, so it is loaded when it is asked for."""
        if name != "optimize":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from smgp.executors.dispatch.decorator import optimize

        return optimize
