"""How a kernel fails."""


class KernelError(RuntimeError):
    """It did not compile, launch, finish or give the right answer, so it gets no timing."""
