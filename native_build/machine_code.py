"""From an entry's LLVM IR to an object file for one instruction set."""

from llvmlite import binding

from native_build.frontend import ENTRY_NAME
from native_build.functions import Entry
from native_build.lanes import WIDE_REGISTERS
from native_build.targets import Target

# Besides LLVM's own intrinsics, compiled code may call only these, which every C library has.
_C_FUNCTIONS = {"exp", "expm1", "log", "log1p", "log2", "pow", "hypot", "tanh", "sqrt"}


def object_file_of(entry: Entry, llvm_ir: str, target: Target, level: str) -> bytes:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(target.llvm_triple).create_target_machine(
        cpu=target.processors[level], opt=3, reloc="pic", codemodel="small"
    )
    module = binding.parse_assembly(llvm_ir)
    is_wide = int(level == "avx512")
    constants = binding.parse_assembly(f"@{WIDE_REGISTERS} = constant i32 {is_wide}")
    constants.triple = module.triple
    constants.data_layout = module.data_layout
    module.link_in(constants)
    module.triple = target.llvm_triple
    module.data_layout = str(machine.target_data)

    # With only the entry visible, LLVM is free to inline or drop everything else.
    for value in (*module.functions, *module.global_variables):
        if value.name == ENTRY_NAME:
            value.name = entry.symbol(level)
            value.visibility = "hidden"
        elif not value.is_declaration and not value.name.startswith("llvm."):
            value.linkage = "internal"

    tuning = binding.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = True
    tuning.slp_vectorization = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)

    _require_self_contained(entry, module)
    return bytes(machine.emit_object(module))


def _require_self_contained(entry: Entry, module: binding.ModuleRef) -> None:
    """A missing symbol would otherwise show only when the library is loaded or called."""
    for value in (*module.functions, *module.global_variables):
        is_known = value.name.startswith("llvm.") or value.name in _C_FUNCTIONS
        if (value.is_declaration and not is_known) or value.name.startswith("numba.dynamic"):
            raise ValueError(
                f"{entry.name} needs {value.name}, which exists only where Numba is running. "
                "Compiled code must not allocate, reshape or use Python objects."
            )
