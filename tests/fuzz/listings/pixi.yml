version: 6
environments:
  default:
    channels:
    - url: https://example.org/conda-forge/
    packages:
      linux-64:
      - conda: https://example.org/conda-forge/linux-64/python-3.11.9-hb806964_0_cpython.conda
      - pypi: https://example.org/numpy-2.0.0-cp311-cp311-manylinux_2_17_x86_64.whl
packages:
- conda: https://example.org/conda-forge/linux-64/python-3.11.9-hb806964_0_cpython.conda
  depends:
  - libzlib >=1.2.13,<2.0a0
  constrains: ['python_abi 3.11.* *_cp311']
- pypi: https://example.org/numpy-2.0.0-cp311-cp311-manylinux_2_17_x86_64.whl
  name: numpy
  version: 2.0.0
  requires_python: '>=3.9'
