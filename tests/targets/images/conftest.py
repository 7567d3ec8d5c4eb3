from contextlib import ExitStack

import pytest

from envdoctor.targets.images import open_image
from tests.images import oci_files, system, write_archive


@pytest.fixture
def image(tmp_path):
    """Opens an image of these layers on a small base: image({...}, Env=[...]) is its machine."""
    with ExitStack() as stack:

        def build(*layers, python=None, **options):
            path = write_archive(tmp_path / "image.tar", oci_files(system(), *layers, **options))
            return stack.enter_context(open_image(path, python, None))

        yield build
