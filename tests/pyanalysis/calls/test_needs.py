"""The needs that a program reaches. The stand-in packages print each need when a real run gets there."""

import subprocess

import pytest

from envdoctor.api.examine import Request, examine
from envdoctor.data.needs import parse_need_rows
from envdoctor.data.tables import table
from envdoctor.data.toml_tables import Table
from tests.environments import Environment, write_files

TORCH = {
    "torch/__init__.py": """
        from torch import cuda

        class Module:
            def __call__(self, *x): pass
            def eval(self): return self
            def to(self, device): return ones(device=device)

        class _Compiled(Module):
            def __call__(self, *x): print("inductor")

        def compile(model=None, *, backend="inductor", disable=False, mode=None):
            if model is None:
                return lambda model: compile(model, backend=backend, disable=disable)
            return model if disable or backend != "inductor" else _Compiled()

        def device(name): return name
        def load(name): pass
        def ones(*size, device="cpu"):
            if device != "cpu": print("gpu")
        """,
    "torch/nn/__init__.py": "from .modules.module import Module",
    "torch/nn/modules/__init__.py": "",
    "torch/nn/modules/module.py": """
        class Module:
            compiled = False
            def __call__(self, *x): return print("inductor") if self.compiled else vars(type(self))["forward"](self)
            def forward(self): pass
            def compile(self): self.compiled = type(self) is not Module
        """,
    "torch/cuda.py": "import os\ndef is_available(): return 'GPU' in os.environ",
    "torch/utils/__init__.py": "",
    "torch/utils/cpp_extension.py": "def load(name, sources): print('extension')",
    "torch/utils/data/__init__.py": "from .dataloader import DataLoader",
    "torch/utils/data/dataloader.py": """
        class DataLoader:
            def __init__(self, dataset, batch_size=1, num_workers=0):
                if num_workers: print("workers")
        """,
}
TRITON = """
class _Kernel:
    def __getitem__(self, grid): return lambda *x: print("triton")

def jit(function): return _Kernel()
"""
JAX = """
def grad(function): return eval("lambda *x: function(*x)", locals())
def jit(function): return eval("lambda *x: (print('jax-backend'), function(*x))", locals())
"""
START = "import os, shutil, sys, torch, triton\nmodel = torch.Module()\n"
LOAD = "from torch.utils.cpp_extension import load\n"
NET = "import torch.nn\nclass Net(torch.nn.Module): pass\nnet = Net()\n"
LOSS = "def loss(x): torch.ones(device='cuda')\n"
HOLDER = """class Holder:
    def __init__(self):
        self.net = model
        self.net = torch.compile(self.net)
    def run(self): self.net(1)
"""
# A program, and each need with the kinds of its conditions.
CASES = {
    "a compiled model": ("torch.compile(model)(1)", [("inductor",)]),
    "a compiled model, later": ("model = torch.compile(model).eval()\nmodel(1)", [("inductor",)]),
    "a compiled model that is only stored": ("[torch.compile(model)]", [("inductor", "callback")]),
    "a compiled model that is never used": ("fast = torch.compile(model)", []),
    "compiled in place": (f"{NET}net.compile()\nnet(1)", [("inductor",)]),
    "compiled in place, and not used": (f"{NET}net.compile()", []),
    "one of torch's layers, compiled in place": ("import torch.nn\nnet = torch.nn.Module()\nnet.compile()\nnet(1)", []),
    "a decorated forward": (
        "import torch.nn\nclass Net(torch.nn.Module):\n    @torch.compile\n    def forward(self): pass\nNet()(1)",
        [("inductor",)],
    ),
    "an attribute": (HOLDER + "Holder().run()", [("inductor",)]),
    "an attribute that may be put back": (
        HOLDER + "    def undo(self): self.net = model\nheld = Holder()\nheld.undo()\nheld.run()",
        [("inductor", "callback")],
    ),
    "behind a flag": ("if sys.argv[1:]:\n    model = torch.compile(model)\nmodel(1)", [("inductor", "if")]),
    "a decorator": ("@torch.compile(mode='x')\ndef f(): pass\nf()", [("inductor",)]),
    "a decorator that is never called": ("@torch.compile\ndef f(): pass", []),
    "another backend": ("torch.compile(model, backend='eager')(1)", []),
    "a disabled decorator": ("@torch.compile(disable=True)\ndef f(): pass\nf()", []),
    "an alias": ("from torch import compile as fast\nfast(model)(1)", [("inductor",)]),
    "a handler around the wrapping only": (
        "try:\n    model = torch.compile(model)\nexcept Exception:\n    sys.exit(1)\nmodel(1)",
        [("inductor",)],
    ),
    "a fallback for the compiled model": (
        "fast = torch.compile(model)\ntry:\n    1 / 0; fast(1)\nexcept Exception:\n    model(1)",
        [],
    ),
    "under jax.jit": (f"import jax\n@jax.jit\n{LOSS}loss(1)", [("jax-backend",), ("gpu",)]),
    "under jax.grad": (f"import jax\n{LOSS}jax.grad(loss)(1)", [("xla", "gpu"), ("gpu",)]),
    "under a jax.grad that is never called": (
        f"import jax\n{LOSS}jax.grad(loss)",
        [("xla", "gpu"), ("gpu", "callback")],
    ),
    "in a loop that may not run": ("for batch in sys.argv[1:]:\n    model.to('cuda')", [("gpu", "loop")]),
    "a name after the word global in a comment": (
        "DEVICE = 'cuda'  # the global DEVICE of this program\ndef f(): model.to(DEVICE)\nf()",
        [("gpu",)],
    ),
    "a name that a function assigns": (
        "DEVICE = 'cuda'\ndef g():\n    global other, DEVICE  # both\n    DEVICE = 'cpu'\n"
        "def f(): model.to(DEVICE)\ng(); f()",
        [("gpu", "argument")],
    ),
    "a kernel": ("@triton.jit\ndef k(x): pass\nk[(1,)](1)", [("triton",)]),
    "a kernel that is never launched": ("@triton.jit\ndef k(x): pass", []),
    "an extension": (LOAD + "load('x', ['x.cu'])", [("extension",)]),
    "another load": ("from torch import load\nload('x')", []),
    "a fallback": (LOAD + "try:\n    1 / 0; load('x', [])\nexcept Exception:\n    pass", []),
    "a test for the tool": (LOAD + "if shutil.which('absent-nvcc'):\n    load('x', [])", []),
    "workers": ("import torch.utils.data\ntorch.utils.data.DataLoader([], num_workers=2)", [("workers",)]),
    "a computed number of workers": (
        "from torch.utils.data import DataLoader\nDataLoader([], num_workers=len(sys.argv[1:]))",
        [("workers", "argument")],
    ),
    "no workers": ("from torch.utils.data import DataLoader\nDataLoader([], num_workers=0)", []),
    "a keyword": ("torch.ones(1, device='cuda:0')", [("gpu",)]),
    "a method of an unknown object": ("eval('model').to(torch.device('cuda'))", [("gpu",)]),
    "a test for a GPU": ("if torch.cuda.is_available():\n    model.to('cuda')", [("gpu", "gpu")]),
    "a stored test for a GPU": ("ok = torch.cuda.is_available()\nif ok:\n    model.to('cuda')", [("gpu", "gpu")]),
    "a return without a GPU": (
        "def main():\n    if not torch.cuda.is_available():\n        return\n    model.to('cuda')\nmain()",
        [("gpu", "gpu")],
    ),
    "a chosen device": ("model.to(torch.device('cuda' if torch.cuda.is_available() else 'cpu'))", [("gpu", "gpu")]),
    "the CPU": ("model.to('cpu')", []),
}
FILES = {case: f"case_{number}.py" for number, case in enumerate(CASES)}
SOURCES = LOAD + "os.environ['CC'] = 'gcc-9'\nfiles = [os.path.join('src', 'a.cu'), 'b.cpp']\nload('ops', files)"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    env = Environment(tmp_path_factory.mktemp("needs") / "env")
    env.install("torch", "2.8.0", TORCH)
    env.install("triton", "3.4.0", {"triton.py": TRITON})
    env.install("jax", "0.6.0", {"jax.py": JAX})
    folder = tmp_path_factory.mktemp("project")
    write_files(folder, {FILES[case]: START + CASES[case][0] for case in CASES})
    snapshot = examine(Request(str(env), program=".", folder=str(folder), cache=False))
    assert not snapshot.skipped
    return env, folder, snapshot.needs


@pytest.mark.parametrize("case", CASES)
def test_the_needs_match_the_run(project, case):
    env, folder, needs = project
    own = [need for need in needs if need.chain[0].path.endswith(f"/{FILES[case]}")]
    assert [(need.kind, *(one.kind for one in need.conditions)) for need in own] == CASES[case][1]
    run = subprocess.run(
        [env.python, "-BS", FILES[case]], cwd=folder, env={"PYTHONPATH": env.site}, capture_output=True, text=True
    )
    assert not run.returncode, run.stderr
    assert run.stdout.split() == [need.kind for need in own if not need.conditions]


def needs_of(project, folder, program, **variables):
    write_files(folder, {"main.py": START + program})
    request = Request(str(project[0]), program="main.py", folder=str(folder), cache=False, variables=variables)
    return examine(request).needs


def test_a_need_has_the_arguments_and_the_variables_that_the_program_sets(project, tmp_path):
    (need,) = needs_of(project, tmp_path, SOURCES)
    assert (need.constant("name"), need.sets, need.chain[-1].line) == ("ops", ("CC",), 6)
    assert {"a.cu", "b.cpp"} <= set(need.argument("sources").values)


def test_a_need_can_be_turned_off(project, tmp_path):
    program = "torch.compile(model)(1)"
    assert not needs_of(project, tmp_path, program, TORCHDYNAMO_DISABLE="1")
    assert not needs_of(project, tmp_path, f"os.environ['TORCHDYNAMO_DISABLE'] = '1'\n{program}")
    assert not needs_of(project, tmp_path, f"model.suppress_errors = True\n{program}")


@pytest.mark.parametrize(("others", "asks"), [((), False), (("flashinfer-python",), True)])
def test_only_vllms_build_for_cuda_asks_for_the_gpu(env, tmp_path, others, asks):
    env.install("vllm", "0.36.0", {"vllm.py": "class LLM: pass"})
    for name in others:
        env.install(name, "0.7.6", {"flashinfer.py": ""})
    write_files(tmp_path, {"main.py": "import vllm\nvllm.LLM()"})
    needs = examine(Request(str(env), program="main.py", folder=str(tmp_path), cache=False)).needs
    assert [one.framework for one in needs if one.kind == "gpu"] == ["torch"] * asks


def test_the_shipped_rows_have_no_errors():
    errors = []
    assert parse_need_rows(Table(table("needs"), "", errors))
    assert not errors


def test_a_need_does_not_make_its_handler_sure(project, tmp_path):
    write_files(tmp_path, {"main.py": f"{START}try:\n    model.to('cuda')\nexcept RuntimeError:\n    torch.absent"})
    assert not examine(Request(str(project[0]), program="main.py", folder=str(tmp_path), cache=False)).calls
