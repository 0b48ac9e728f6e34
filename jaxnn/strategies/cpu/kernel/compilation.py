"""Compiling a kernel's source for this CPU with LLVM, in the background, and registering it with XLA.

XLA needs a handler before it compiles the program around the kernel. So a small handler is compiled at once, and the
kernel itself on another core meanwhile.
"""

import ctypes
import hashlib
import os
from functools import cache
from importlib.resources import files
from string import Template
from threading import Thread
from typing import Any

import jax
import numpy as np

from jaxnn._utils.devices import get_thread_count
from jaxnn.strategies.cpu.kernel.builder import Builder, Registers

SPIN_COUNT = 5000
"""How often a waiting thread polls before it yields its core. On idle cores, any count from 200 to 200,000 was equally
fast; beside a busy process, this ran at 1.2 times the speed of 200,000."""

_ENGINES: list[Any] = []
"""The owners of the machine code and its variables. XLA may call it until the process ends, even after Python has."""


@cache
def get_registers() -> Registers:
    """Describe this CPU's vectors. On Arm, pairs of its 32 registers act as AVX's 16."""
    import llvmlite.binding as llvm  # loading LLVM takes a tenth of a second, which only training should spend

    return Registers(64, 32) if llvm.get_host_cpu_features().get("avx512f") else Registers(32, 16)


def register_target(builder: Builder, thread_count: int) -> str:
    """Make the body that `builder` holds callable from XLA, and return its name."""
    template, entry = _read_template("body.ll"), "run_body"
    if thread_count > 1:
        template, entry = template + _read_template("threads.ll"), "run_team"
    parts = {
        "allocations": "\n".join(builder.allocations),
        "body": "\n".join(builder.lines),
        "constants": "\n".join(sorted(builder.constants)),
    }
    source = Template(template).substitute(
        parts, element=builder.element, thread_count=thread_count, spin_count=SPIN_COUNT
    )
    return _register_source(source, entry)


@cache
def get_idle_cores() -> ctypes.c_int64:
    """Return the variable from which kernels subtract their threads, so that concurrent calls share the cores."""
    import llvmlite.binding as llvm

    engine = _load_source(f"@count = global i64 {get_thread_count(np.inf)}")
    engine.finalize_object()
    llvm.add_symbol("jaxnn_idle_cores", address := engine.get_global_value_address("count"))
    return ctypes.c_int64.from_address(address)


@cache
def _register_source(source: str, entry: str) -> str:
    get_idle_cores()
    kernel = _load_source(source)  # any error in the source is raised here
    sleep = "Sleep" if os.name == "nt" else "usleep"
    handler = _load_source(Template(_read_template("handler.ll")).substitute(sleep=sleep))
    handler.finalize_object()
    capsule = jax.ffi.pycapsule(handler.get_function_address("handler"))
    entry_address = ctypes.c_void_p.from_address(handler.get_global_value_address("entry"))

    def generate_code() -> None:
        kernel.finalize_object()  # this takes most of the time, and releases the GIL
        entry_address.value = kernel.get_function_address(entry)

    Thread(target=generate_code, daemon=False).start()
    # A program from JAX's persistent cache finds its kernel by this name.
    name = f"jaxnn_{hashlib.sha256(source.encode()).hexdigest()[:32]}"
    jax.ffi.register_ffi_target(name, capsule)
    return name


def _read_template(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _load_source(source: str) -> Any:
    """Return an engine for `source`. That is vectorized and unrolled already, so few passes are needed."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=1, jit=True
    )
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_sccp_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    _ENGINES.append(engine := llvm.create_mcjit_compiler(module, machine))
    return engine
