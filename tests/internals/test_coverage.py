"""Every registered rule is reached by a case, and every floating-point ufunc has a rule.

The survey runs in a process of its own, where no other test has registered or imported anything.
"""

import importlib
import json
import os
import pkgutil
import subprocess
import sys

import numpy as np
import pytest
from case_modules import CASE_MODULES, cases_in
from checker import OLDER_LIBRARY, forward, is_too_new

import fwdgrad
from fwdgrad.core import JVPTrace
from fwdgrad.definitions import Kind, definition_of, table
from fwdgrad.names import full_name
from fwdgrad.numpy.array_methods import ArrayMethods
from fwdgrad.numpy.devices import download, upload
from fwdgrad.tracer import Primitive

# Their cases are in tests/mutable, since they write and return nothing; and CuPy's is in tests/gpu.
WITHOUT_CASES = [np.copyto, np.put, np.putmask, np.place, np.put_along_axis, np.fill_diagonal]
WITHOUT_CASES += [np.ufunc.at, ArrayMethods.__cupy_override_elementwise_kernel__]


def package_modules():
    names = [module.name for module in pkgutil.walk_packages(fwdgrad.__path__, "fwdgrad.")]
    return [importlib.import_module(name) for name in names]


def registered_primitives():
    """Names by the identity of the rules, which an operator shares with its ufunc."""
    named = [(full_name(x.function), x.primitive) for x in table.values() if x.primitive]
    for module in package_modules():
        named += [
            (f"primitive {x.name}", x) for x in vars(module).values() if isinstance(x, Primitive)
        ]
    named = [(name, op) for name, op in named if op not in (upload, download)]  # see tests/gpu
    return {id(op.rules): name for name, op in reversed(named) if op.rules.jvp}


def ufuncs_without_a_rule():
    ufuncs = {x for x in vars(np).values() if isinstance(x, np.ufunc)}
    floating = [u for u in ufuncs if any("d" in types.split("->")[0] for types in u.types)]
    return sorted(ufunc.__name__ for ufunc in floating if not definition_of(ufunc).kind)


def rules_without_a_case():
    """Run every case to second order, and cross off each rule that the engine turns to."""
    unreached = registered_primitives()
    composites = [x for x in table.values() if x.on_boxes and x.kind is not Kind.REFUSED]
    unreached |= {x: full_name(x.function) for x in composites if x.function not in WITHOUT_CASES}
    process = JVPTrace.process

    def spy_on_primitives(trace, op, args, kwargs):
        unreached.pop(id(op.rules), None)
        return process(trace, op, args, kwargs)

    def spy_on_composite(func, definition):
        def spy(*args, **kwargs):
            unreached.pop(func, None)
            return definition(*args, **kwargs)

        return spy

    JVPTrace.process = spy_on_primitives
    for definition in composites:
        for stage in ("choose", "on_handles", "on_boxes"):
            if code := getattr(definition, stage):
                setattr(definition, stage, spy_on_composite(definition, code))
    for path in CASE_MODULES:
        for case in cases_in(path):
            if not is_too_new(case):
                forward(lambda *inputs, case=case: forward(case, inputs), case.inputs())
    return sorted(unreached.values())


@pytest.fixture(scope="module")
def survey():
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run(
        [sys.executable, __file__], env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout.splitlines()[-1])


@pytest.mark.skipif(OLDER_LIBRARY, reason="some cases need a newer NumPy or SciPy")
def test_every_rule_has_a_case(survey):
    assert not survey["rules"], f"Add a line to the CASES of a test module for {survey['rules']}"


def test_every_floating_point_ufunc_has_a_rule(survey):
    assert survey["ufuncs"] == []


if __name__ == "__main__":
    print(json.dumps({"rules": rules_without_a_case(), "ufuncs": ufuncs_without_a_rule()}))
