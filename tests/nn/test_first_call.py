"""A thread that races MKL's first call takes the processor for type 9, and runs a less exact kernel."""

import pytest

# The race is rare. This variable has the same effect, and MKL reads it only at its first call.
CODE = """
import importlib, os, sys, numpy, torch

importlib.import_module(sys.argv[1])
os.environ["MKL_VML_DEBUG_CPU_TYPE"] = "9"
numbers = numpy.linspace(-3, 3, 1000, dtype="float32")
print(abs(torch.from_numpy(numbers).tanh().numpy() - numpy.tanh(numbers)).max())
"""


@pytest.mark.parametrize("module", ["envs.agenda.language_model", "rllib.learner"])
def test_the_first_call_is_over_before_any_model_runs(fresh_python, module):
    assert float(fresh_python(CODE, f"rllib_parse.{module}")) < 1e-6
