"""Turning CUDA source into a library for this machine, with g++."""

import ctypes
import hashlib
import os
import re
import shlex
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
OPTIONS = [
    *("-std=c++17", "-O2", "-march=native", "-shared", "-fPIC", "-fvisibility=hidden", "-w"),
    *("-fno-strict-aliasing", "-fcf-protection=none", "-fno-gnu-unique", "-Wno-psabi"),
    *shlex.split(os.environ.get("CXXFLAGS", "")),
]
KERNEL = r"__global__ void (?:__launch_bounds__\(.*?\)\s+)?(\w+)\(.*?\n}"
OPERAND = r'"[=+]?[a-z]"\((.+?)\)(?=\s*(?:,\s*"|:|$))'


def as_call(statement):
    """An `asm` statement as a call of the function that is named after its opcode."""
    template, _, constraints = statement[1].partition(":")
    opcode, _, listed = "".join(re.findall(r'"(.*?)"', template)).rstrip(";").partition(" ")
    operands = re.findall(OPERAND, constraints)
    results, brace, rest = re.sub(r"[][]", "", listed).partition("}")
    listed = (results.replace("%", "&%") if brace else results) + brace + rest
    arguments = re.sub(r"%(\d+)", lambda number: operands[int(number[1])], listed)
    return f"ptx::{opcode.replace('.', '_')}({arguments});"


def as_cpp(source):
    source = re.sub(r'\basm(?: volatile)?\((.*?["\)])\);', as_call, source, flags=re.DOTALL)
    source = re.sub(
        r"extern __shared__ (\w+) (\w+)\[\];",
        r"static \1* const \2 = (\1*)emulator::dynamic_shared;",
        source,
    )
    source = re.sub(
        r"__shared__ (\w+) (\w+)(.*?);",
        r"static \1 \2\3; static unsigned long \2_block;"
        r"emulator::spoil_once(&\2, sizeof \2, \2_block);",
        source,
    )
    source = re.sub(KERNEL, with_entry, source, flags=re.DOTALL)
    return f'#include "instructions.h"\n{source}'


def with_entry(kernel):
    launch = f"(void*)emulator::Entry<{kernel[1]}>::launch"
    return f'{kernel[0]}\n[[gnu::visibility("default")]] void* entry_{kernel[1]} = {launch};'


def compiled(source, folder):
    text = as_cpp(source)
    headers = "".join(path.read_text() for path in sorted(HERE.glob("*.h")))
    path = folder / f"{hashlib.sha256(f'{text}{headers}{OPTIONS}'.encode()).hexdigest()[:16]}.so"
    if not path.exists():
        draft = path.with_suffix(f".{os.urandom(8).hex()}")  # other workers may want it too
        command = ["g++", *OPTIONS, "-I", HERE, "-x", "c++", "-", "-o", draft]
        subprocess.run(command, input=text, text=True, check=True)
        draft.replace(path)
    return ctypes.CDLL(str(path))
