"""The buffers that CUPTI writes its records to, and the two callbacks that lend them and take them back.

CUPTI runs these callbacks while it holds its own lock. A Python callback would wait there for the GIL, and deadlock
with any thread that holds the GIL while it launches a kernel. So they are machine code. It is listed here, and not
compiled, so that the package stays pure Python and installs without a compiler. In C, it would be:

    void requested(uint8_t **buffer, size_t *size, size_t *max_records) {
        uint64_t slot = atomic_fetch_add(&table[0], 1);
        *buffer = slot < SLOTS ? base + slot * SLOT_BYTES : NULL;
        *size = SLOT_BYTES;
        *max_records = 0;
    }

    void completed(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid_bytes) {
        uint64_t slot = (uint64_t)(buffer - base) / SLOT_BYTES;
        if (slot < SLOTS)  // Otherwise it is another profiler's buffer.
            table[slot] = valid_bytes + 1;
    }

`base` is the start of one mapping. Its slot 0 holds the code and the table, which the code finds relative to itself.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import platform
from functools import cache

from ...errors import MeasureError

#: The listings have these numbers built in. 8 GiB of addresses hold about 30 million launches, and a page takes up
#: memory only once it is written. The table starts on a page of its own, even where pages are 64 KiB.
SLOTS, SLOT_BYTES, COMPLETED_AT, TABLE_AT = 0x2000, 0x100000, 0x100, 0x10000
_MAP_NORESERVE = 0x4000

#: For each CPU, `requested` and `completed`. The tests disassemble the bytes, and run them in an emulator.
LISTINGS = {
    "x86_64": (
        """
        f30f1efa            endbr64
        488d0df5ffffff      lea rcx, [rip - 0xb]                        ; base
        b801000000          mov eax, 1
        f0480fc18100000100  lock xadd qword ptr [rcx + 0x10000], rax    ; slot
        4531c0              xor r8d, r8d
        4c8902              mov qword ptr [rdx], r8                     ; *max_records
        48c70600001000      mov qword ptr [rsi], 0x100000               ; *size
        4889c2              mov rdx, rax
        48c1e014            shl rax, 0x14
        4801c8              add rax, rcx
        4881fa00200000      cmp rdx, 0x2000
        490f43c0            cmovae rax, r8
        488907              mov qword ptr [rdi], rax                    ; *buffer
        c3                  ret
        """,
        """
        f30f1efa            endbr64
        488d0df5feffff      lea rcx, [rip - 0x10b]                      ; base
        4829ca              sub rdx, rcx
        48c1ea14            shr rdx, 0x14                               ; slot
        49ffc0              inc r8
        4881fa00200000      cmp rdx, 0x2000
        7308                jae 0x126
        4c8984d100000100    mov qword ptr [rcx + rdx*8 + 0x10000], r8   ; table[slot]
        c3                  ret
        """,
    ),
    "aarch64": (
        """
        03000010  adr x3, #0                    ; base
        64404091  add x4, x3, #0x10, lsl #12    ; table
        85fc5fc8  ldaxr x5, [x4]                ; slot
        a6040091  add x6, x5, #1
        86fc07c8  stlxr w7, x6, [x4]
        a7ffff35  cbnz w7, #8                   ; try again if another thread came between
        5f0000f9  str xzr, [x2]                 ; *max_records
        0602a0d2  mov x6, #0x100000
        260000f9  str x6, [x1]                  ; *size
        6650058b  add x6, x3, x5, lsl #20
        bf0840f1  cmp x5, #2, lsl #12
        c6309f9a  csel x6, x6, xzr, lo
        060000f9  str x6, [x0]                  ; *buffer
        c0035fd6  ret
        """,
        """
        05f8ff10  adr x5, #0                    ; base
        420005cb  sub x2, x2, x5
        42fc54d3  lsr x2, x2, #0x14             ; slot
        5f0840f1  cmp x2, #2, lsl #12
        a2000054  b.hs #0x124
        a5404091  add x5, x5, #0x10, lsl #12
        a50c028b  add x5, x5, x2, lsl #3
        84040091  add x4, x4, #1
        a4fc9fc8  stlr x4, [x5]                 ; table[slot]
        c0035fd6  ret
        """,
    ),
}


def machine_code(cpu: str) -> bytes:
    requested, completed = (
        b"".join(bytes.fromhex(line.split()[0]) for line in listing.strip().splitlines()) for listing in LISTINGS[cpu]
    )
    return requested.ljust(COMPLETED_AT, b"\0") + completed


def unsupported_cpu() -> str | None:
    if platform.machine() in LISTINGS:
        return None
    return f"it needs an x86-64 or aarch64 CPU, and this one is {platform.machine()}. Use --rocprof-backend=torch."


class BufferPool:
    def __init__(self) -> None:
        self.memory = mmap.mmap(-1, SLOTS * SLOT_BYTES, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
        self.memory.write(machine_code(platform.machine()))
        self.base = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        self.callbacks = (ctypes.c_void_p(self.base), ctypes.c_void_p(self.base + COMPLETED_AT))
        self._table = (ctypes.c_uint64 * SLOTS).from_buffer(self.memory, TABLE_AT)
        self._first = self._table[0] = 1
        # Making a page executable also brings aarch64's instruction cache up to date.
        mprotect = ctypes.CDLL(None, use_errno=True).mprotect
        if mprotect(self.callbacks[0], ctypes.c_size_t(TABLE_AT), mmap.PROT_READ | mmap.PROT_EXEC):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def returned(self) -> list[tuple[int, int]]:
        """The offset in `memory` and the valid bytes of each buffer that has come back."""
        return [(slot * SLOT_BYTES, self._table[slot] - 1) for slot in self._lent() if self._table[slot]]

    def outstanding(self) -> int:
        return len(self._lent()) - len(self.returned())

    def recycle(self) -> None:
        """Free the returned buffers' memory. One that is still out may yet be written to, so it is never lent again."""
        next_slot = self._lent().stop if self.outstanding() else self._first
        for offset, _ in self.returned():
            self.memory.madvise(mmap.MADV_DONTNEED, offset, SLOT_BYTES)
            self._table[offset // SLOT_BYTES] = 0
        self._first = self._table[0] = next_slot

    def _lent(self) -> range:
        return range(self._first, min(self._table[0], SLOTS))


@cache
def buffer_pool() -> BufferPool:
    """The process's one pool. CUPTI keeps the callbacks' addresses, so it must never be unmapped."""
    if problem := unsupported_cpu():
        raise MeasureError(f"the cupti backend cannot run here: {problem}")
    try:
        pool = BufferPool()
    except OSError as error:
        raise MeasureError(
            f"cannot set up CUPTI's buffers: {error.strerror}. They need 8 GiB of address space (see `ulimit -v`) and "
            "one executable page (SELinux's execmem). Allow these, or use --rocprof-backend=torch."
        ) from error
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(pool))  # CUPTI can call back even after Python has shut down.
    return pool
