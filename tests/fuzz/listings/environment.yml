name: ml
channels:
  - conda-forge
dependencies:
  - python=3.11.9=hb806964_0_cpython
  - conda-forge::numpy=2.0.0
  - pip:
      - torch==2.2.2
prefix: /opt/conda/envs/ml
