"""Executors: where a program's work runs."""

from smgp.executors.base import Executor, SoftwareExecutor
from smgp.executors.eigen import ConvergenceError, Eigenpairs
from smgp.executors.hardware import HWExecutor

__all__ = ["ConvergenceError", "Eigenpairs", "Executor", "HWExecutor", "SoftwareExecutor"]
