"""How a kernel fails."""

STRAY_ACCESS = "; the kernel probably reads or writes outside its arrays"


class KernelError(RuntimeError):
    """It did not compile, launch, finish or give the right answer, so it gets no timing."""
