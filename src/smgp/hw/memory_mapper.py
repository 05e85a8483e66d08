from smgp.hal import MemoryMapper

__all__ = ["MemoryMapper"]
