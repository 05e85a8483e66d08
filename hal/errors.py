"""What devices raise. Arguments that are wrong in themselves raise ValueError instead."""


class DeviceError(RuntimeError):
    """A device could not do what was asked."""


class DeviceNotFoundError(DeviceError):
    """No device has this name, or its runtime is not installed."""


class DeviceMemoryError(DeviceError, MemoryError):
    """The request does not fit in the device's memory."""


class DeviceTimeoutError(DeviceError, TimeoutError):
    """A wait reached its limit."""


class DeviceFaultError(DeviceError):
    """An instruction failed while it ran. The queue is stopped until a reset."""


class CompileError(DeviceError):
    """A kernel's source did not compile. The message is the compiler's."""


class ClampWarning(UserWarning):
    """Values lay outside a fixed-point format's range and were clamped."""


BAD_ROW_POINTERS = "indptr must rise from 0 to the number of entries"
BAD_COLUMN_INDEX = "a column index is outside the matrix"
NAN_TO_FIXED = "NaN has no fixed-point value"
