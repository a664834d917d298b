"""The allocator. Only our own commands change its settings, and not a program that imports us."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's names for mallopt's options


def reuse_freed_memory() -> None:
    """By default glibc unmaps each step's tensors, and the next step pays for page faults."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, 2**29)
        mallopt(M_MMAP_THRESHOLD, 2**25)  # the most that it accepts


def release_freed_memory() -> None:
    """glibc keeps freed memory that lies between live blocks, as after converting weights."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
