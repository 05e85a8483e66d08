"""The error for a kernel that fails."""

STRAY_ACCESS = "; the kernel probably reads or writes outside its arrays"


class KernelError(RuntimeError):
    """The kernel did not compile, launch, finish or give the right answer, so it is not timed."""


class NotStartedError(KernelError):
    """It failed before it ran, so its process is still fit for the next kernel."""
