"""The model of imports, against the names that large packages really have once they are imported."""

import json

import pytest

from tests.lab.test_round_trip import SPECIMENS, isolated  # noqa: F401
from tests.real_names import DUMP, wrongly_denied

IMPORTED = {
    "healthy-field-2021": "numpy scipy.signal pandas sklearn.svm numba dask.array spacy",
    "healthy-field-geospatial": "dask.array numba xarray pyproj shapely matplotlib.pyplot",
    "healthy-field-language": "torch numpy.dtypes scipy.stats sklearn.ensemble pandas PIL.Image",
}


@pytest.mark.on_request
@pytest.mark.parametrize("case", IMPORTED)
def test_no_real_name_is_taken_for_absent(case, tmp_path):
    specimen = SPECIMENS[case]
    specimen.ensure()
    (tmp_path / "dump.py").write_text(DUMP)
    real = json.loads(specimen.shell(f"python {tmp_path}/dump.py {IMPORTED[case]}").stdout.splitlines()[-1])
    assert set(IMPORTED[case].split()) <= set(real)
    assert wrongly_denied(specimen.root / "env/bin/python", IMPORTED[case].split(), real) == []
