"""What a log itself advises is passed on as its own words, and never trusted."""

import pytest

from tests.engine.explain.logs import in_package

NCCL = """NCCL WARN Failed to bind Multicast memory.
Disable NVLS (NCCL_NVLS_ENABLE=0) if you wish to avoid this error.
"""


@pytest.mark.parametrize(
    ("log", "subject", "words"),
    [
        (NCCL + in_package("torch", "RuntimeError: NCCL error: unhandled"), "NCCL_NVLS_ENABLE", "NCCL_NVLS_ENABLE=0"),
        (in_package("front", 'OSError: No P2P. Please set `NCCL_P2P_DISABLE="1"`'), "front", "NCCL_P2P_DISABLE=1"),
        (in_package("front", "ValueError: It conflicts. Unset KMP_AFFINITY first."), "front", "unset KMP_AFFINITY"),
        (in_package("front", "ImportError: Run `pip install frob==1.2`."), "frob", "pip install frob==1.2"),
    ],
)
def test_a_remedy_is_quoted_and_is_no_command(explained, log, subject, words):
    report = explained(log)
    assert (report["verdict"], subject in report["subjects"]) == ("environment", True)
    assert f'The log itself advises "{words}"' in report["fix"]["summary"]
    assert not report["fix"]["commands"]


@pytest.mark.parametrize("wanted", ["kernels==0.15.2", "vllm[audio]"])
def test_a_known_package_is_installed_as_the_log_names_it(explained, wanted):
    report = explained(in_package("vllm", f"ImportError: It is missing. Try `pip install {wanted}`"))
    assert wanted in report["fix"]["commands"][-1]


def test_a_log_s_index_is_in_no_command(explained):
    error = "ImportError: Run `pip install --index-url https://example.org/simple peft`"
    assert "example.org" not in " ".join(explained(in_package("front", error))["fix"]["commands"])


@pytest.mark.parametrize(
    ("error", "is_passed_on"),
    [
        ("ValueError: max_model_len is too long. To allow it, set the env var VLLM_ALLOW_LONG_MAX_MODEL_LEN=1", True),
        ("RuntimeError: It failed. Set TORCHDYNAMO_VERBOSE=1 for the internal stack trace", False),
        ("RuntimeError: It failed. Run with NCCL_DEBUG=INFO for details", False),
    ],
)
def test_a_variable_that_waives_or_debugs_blames_nothing(explained, error, is_passed_on):
    report = explained(in_package("front", error))
    assert (report["verdict"], "The log itself" in report["conclusion"]) == ("unknown", is_passed_on)


def test_an_earlier_warning_s_advice_is_not_the_cause(explained):
    assert explained(NCCL + in_package("front", "KeyError: 3"))["verdict"] == "unknown"
