"""What is public can never be withdrawn, so a new name or parameter has to be added here too."""

import contextlib
import importlib
import pkgutil
import subprocess
import sys

import numpy as np
import pytest
from api_reference import public, signature

import fwdgrad
from fwdgrad import extend, test_util

OPERATORS = """deriv elementwise_grad hessian_diagonal jacobian_sparsity linearize
    make_hvp make_jvp make_vjp sparse_hessian sparse_jacobian""".split()
API = {
    fwdgrad: dict.fromkeys(OPERATORS, "(f, argnum=0)")
    | dict.fromkeys(["hessian", "jacobian", "jacrev"], "(f, argnum=0, *, has_aux=False)")
    | {
        "DifferentiationError": "",
        "SingularPointWarning": "",
        "checkpoint": "(f)",
        "curve_fit_jacobian": "(model)",
        "custom_jvp": "(f, nondiff_argnums=())",
        "custom_vjp": "(f, nondiff_argnums=())",
        "explain": "(f, argnum=0, *, mode='forward')",
        "flatten": "(tree)",
        "grad": "(f, argnum=0, *, has_aux=False)",
        "hvp": "(f)",
        "include": "(module)",
        "jacfwd": "(f, argnum=0, *, chunk=None, executor=None, progress=None, has_aux=False)",
        "jit": "(f, static_argnums=(), *, frozen=True)",
        "jvp": "(f, primals, tangents)",
        "limit": "(g)",
        "stop_gradient": "(x)",
        "value_and_grad": "(f, argnum=0, *, has_aux=False)",
        "vmap": "(f, in_axes=0, out_axes=0)",
    },
    extend: {
        "Box": "",
        "JVPNode": "",
        "VSpace": "(value)",
        "def_linear": "(fun)",
        "defjvp": "(fun, *jvpfuns, argnums=None)",
        "defjvp_argnum": "(fun, jvpmaker)",
        "defjvp_argnums": "(fun, jvpmaker)",
        "deftranspose": "(fun, *rules)",
        "notrace_primitive": "(fun)",
        "primitive": "(fun)",
        "register_notrace": "(node_type, fun)",
        "scale": "(g, partial)",
        "vspace": "(value)",
    },
    test_util: {"check_grads": "(f, argnum=0, modes=('fwd', 'rev'), order=2)"},
}
SUBMODULES = {"cupy", "extend", "numpy", "scipy", "test_util"}
SPACE = "add covector inner_prod ones randn register scalar_mul size standard_basis zeros"


def names(x):
    return {name for name in dir(x) if not name.startswith("_")}


def starred(module_name):
    namespace = {}
    exec(f"from {module_name} import *", namespace)
    return namespace.keys() - {"__builtins__"}


def square(x):
    return x * x


@pytest.mark.parametrize("module", API, ids=lambda module: module.__name__)
def test_names_and_signatures(module):
    assert {name: signature(x) for name, x in public(module).items()} == API[module]
    assert names(module) - SUBMODULES == starred(module.__name__) == API[module].keys()


def test_the_error_is_a_type_error():
    assert issubclass(fwdgrad.DifferentiationError, TypeError)


@pytest.mark.parametrize(
    "name",
    [
        *OPERATORS,
        "explain",
        "grad",
        "hessian",
        "hvp",
        "jacfwd",
        "jacobian",
        "jacrev",
        "value_and_grad",
    ],
)
def test_a_derivative_has_no_public_attribute(name):
    assert names(getattr(fwdgrad, name)(square)) == set()


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: fwdgrad.jit(square), "source"),
        (lambda: fwdgrad.linearize(square)(1.0)[1], "T as_operator"),
        (lambda: fwdgrad.custom_jvp(square), "defjvp"),
        (lambda: fwdgrad.custom_vjp(square), "defvjp"),
        (lambda: fwdgrad.explain(square)(1.0)(1.0), "save"),
        (lambda: extend.primitive(square), ""),
        (lambda: extend.notrace_primitive(square), ""),
        (lambda: extend.scale, ""),
        (lambda: extend.Box, "register"),
        (lambda: extend.JVPNode, "g"),
        (lambda: extend.VSpace, SPACE),
        (lambda: extend.vspace(np.ones(2)), f"{SPACE} dtype iscomplex ndim shape"),
        (lambda: extend.vspace((1.0, "text")), SPACE),
        (lambda: extend.vspace("text"), SPACE),
        (lambda: test_util.check_grads(square), ""),
    ],
)
def test_public_attributes(make, expected):
    assert names(make()) == set(expected.split())


def test_signatures_of_methods():
    assert signature(fwdgrad.custom_jvp(square).defjvp) == "(rule)"
    assert signature(fwdgrad.custom_vjp(square).defvjp) == "(fwd, bwd)"
    assert signature(fwdgrad.jit(square).source) == "(*args, **kwargs)"
    assert signature(fwdgrad.linearize(square)(1.0)[1].as_operator) == "()"
    assert signature(fwdgrad.explain(square)(1.0)(1.0).save) == "(path)"
    assert signature(extend.Box.register) == "(value_type)"
    assert signature(extend.VSpace.register) == "(value_type, vspace_maker=None)"


def test_a_traced_array_adds_nothing_to_the_attributes_of_an_array_and_a_box():
    found = set()

    def note(x):
        for name in names(vars(object)["__class__"].__get__(x)):
            with contextlib.suppress(AttributeError):
                with contextlib.suppress(fwdgrad.DifferentiationError, ValueError):
                    getattr(x, name)
                found.add(name)

    fwdgrad.deriv(lambda x: note(x) or note(x[0]) or x)(np.ones(2))
    assert found - names(np.ndarray) - names(np.float64) <= names(extend.Box)


def test_loading_the_compiler_leaves_jit_a_function():
    program = "import fwdgrad.jit.paths; from fwdgrad import jit; assert callable(jit)"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("library", ["numpy", "scipy"])
def test_our_modules_neither_shadow_nor_leak_into_a_drop_in(library):
    original, ours = importlib.import_module(library), importlib.import_module(f"fwdgrad.{library}")
    internal = {module.name for module in pkgutil.iter_modules(ours.__path__)}
    theirs = {module.name for module in pkgutil.iter_modules(original.__path__)}
    assert internal and not internal & (theirs | set(dir(original)))
    assert dir(ours) == dir(original)
    assert ours.__all__ == original.__all__  # what `import *` reads
