"""The callbacks' machine code, for each CPU, in an emulator; and the pool with the code for this CPU."""

import ctypes
import platform

import capstone
import pytest
import unicorn
from unicorn import arm64_const, x86_const

from pytest_rocprof.backends.cupti import buffers
from pytest_rocprof.backends.cupti.buffers import COMPLETED_AT, LISTINGS, SLOT_BYTES, SLOTS, TABLE_AT, machine_code

BASE, SCRATCH, RETURN = 0x7F12_3456_7000, 0x1000, 0x1F00
DISASSEMBLERS = {
    "x86_64": (capstone.CS_ARCH_X86, capstone.CS_MODE_64),
    "aarch64": (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM),
}


class Cpu:
    """Calls a function as the platform's C compiler would."""

    def __init__(self, name):
        self.x86 = name == "x86_64"
        kind = (unicorn.UC_ARCH_X86, unicorn.UC_MODE_64) if self.x86 else (unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
        self.machine = unicorn.Uc(*kind)
        self.machine.mem_map(BASE, TABLE_AT, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self.machine.mem_map(BASE + TABLE_AT, 8 * SLOTS, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        self.machine.mem_map(SCRATCH, 0x1000)
        self.machine.mem_write(BASE, machine_code(name))

    def __getitem__(self, address):
        return int.from_bytes(self.machine.mem_read(address, 8), "little")

    def __setitem__(self, address, value):
        self.machine.mem_write(address, value.to_bytes(8, "little"))

    def call(self, offset, *arguments):
        if self.x86:
            registers = [getattr(x86_const, f"UC_X86_REG_{name}") for name in ("RSP", "RDI", "RSI", "RDX", "RCX", "R8")]
            self[SCRATCH + 0x800], first = RETURN, SCRATCH + 0x800
        else:
            registers = [getattr(arm64_const, f"UC_ARM64_REG_X{number}") for number in (30, 0, 1, 2, 3, 4)]
            first = RETURN
        for register, value in zip(registers, (first, *arguments), strict=False):
            self.machine.reg_write(register, value)
        self.machine.emu_start(BASE + offset, RETURN)

    def request(self):
        results = range(SCRATCH, SCRATCH + 24, 8)
        self.machine.mem_write(SCRATCH, b"\xee" * 24)
        self.call(0, *results)
        return [self[address] for address in results]


@pytest.mark.parametrize("name", LISTINGS)
def test_the_bytes_are_the_instructions_listed_beside_them(name):
    disassembler, code = capstone.Cs(*DISASSEMBLERS[name]), machine_code(name)
    for offset, listing in zip((0, COMPLETED_AT), LISTINGS[name], strict=True):
        listed = [line.partition(";")[0].split() for line in listing.strip().splitlines()]
        found = disassembler.disasm(code[offset:], offset, len(listed))
        assert [f"{i.bytes.hex()} {i.mnemonic} {i.op_str}".split() for i in found] == listed


@pytest.mark.parametrize("name", LISTINGS)
def test_slots_are_lent_in_turn_until_there_are_none(name):
    cpu = Cpu(name)
    cpu[BASE + TABLE_AT] = SLOTS - 2
    expected = [BASE + (SLOTS - 2) * SLOT_BYTES, BASE + (SLOTS - 1) * SLOT_BYTES, 0, 0]
    assert [cpu.request() for _ in expected] == [[buffer, SLOT_BYTES, 0] for buffer in expected]


@pytest.mark.parametrize("name", LISTINGS)
def test_only_our_own_buffers_are_taken_back(name):
    cpu = Cpu(name)
    for slot, valid_bytes in [(1, 0), (SLOTS - 1, 4096), (SLOTS, 8), (-1, 8)]:
        cpu.call(COMPLETED_AT, 0, 0, BASE + slot * SLOT_BYTES, SLOT_BYTES, valid_bytes)
    table = {slot: value for slot in range(SLOTS) if (value := cpu[BASE + TABLE_AT + 8 * slot])}
    assert table == {1: 1, SLOTS - 1: 4097}


@pytest.mark.skipif(platform.machine() not in LISTINGS, reason="no code for this CPU")
def test_a_buffer_is_lent_again_only_if_all_came_back():
    pool = buffers.BufferPool()
    requested, completed = (ctypes.CFUNCTYPE(None)(callback.value) for callback in pool.callbacks)

    def borrow():
        results = [ctypes.c_void_p() for _ in range(3)]
        requested(*map(ctypes.byref, results))
        return results[0]

    first = borrow()
    completed(None, 0, first, 0, ctypes.c_size_t(40))
    assert (pool.returned(), pool.outstanding()) == ([(first.value - pool.base, 40)], 0)
    pool.recycle()
    assert (borrow().value, pool.returned(), pool.outstanding()) == (first.value, [], 1)
    pool.recycle()
    assert (borrow().value, pool.outstanding()) == (first.value + SLOT_BYTES, 1)
