"""The platforms that the library can be built for. Any of them can be built on any other."""

import platform
import sys
from dataclasses import dataclass

_X86_LEVELS = {"baseline": "x86-64", "avx2": "x86-64-v3", "avx512": "x86-64-v4"}


@dataclass(frozen=True)
class Target:
    name: str
    llvm_triple: str
    zig_triple: str
    wheel_tag: str
    processors: dict[str, str]  # LLVM's name for the processor of each level in `CPU_LEVELS`

    @property
    def system(self) -> str:
        return self.name.partition("-")[0]

    @property
    def library_name(self) -> str:
        return "_native.pyd" if self.system == "windows" else "_native.abi3.so"


_ALL = (
    Target(
        name="linux-x86_64",
        llvm_triple="x86_64-unknown-linux-gnu",
        zig_triple="x86_64-linux-gnu.2.28",
        wheel_tag="manylinux_2_28_x86_64",
        processors=_X86_LEVELS,
    ),
    Target(
        name="linux-arm64",
        llvm_triple="aarch64-unknown-linux-gnu",
        zig_triple="aarch64-linux-gnu.2.28",
        wheel_tag="manylinux_2_28_aarch64",
        processors={"baseline": "generic"},
    ),
    Target(
        name="windows-x86_64",
        llvm_triple="x86_64-w64-windows-gnu",
        zig_triple="x86_64-windows-gnu",
        wheel_tag="win_amd64",
        processors=_X86_LEVELS,
    ),
    Target(
        name="macos-arm64",
        llvm_triple="arm64-apple-macosx11.0.0",
        zig_triple="aarch64-macos.11.0",
        wheel_tag="macosx_11_0_arm64",
        processors={"baseline": "apple-m1"},
    ),
)
TARGETS = {target.name: target for target in _ALL}


def find_target(name: str | None) -> Target:
    """The target of this name, or else that of the running machine."""
    if not name:
        system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
        machine = platform.machine().lower()
        machine = {"amd64": "x86_64", "aarch64": "arm64"}.get(machine, machine)
        name = f"{system}-{machine}"
    if name not in TARGETS:
        raise SystemExit(f"dualsvm cannot be built for {name}. It runs on {', '.join(TARGETS)}.")
    return TARGETS[name]
