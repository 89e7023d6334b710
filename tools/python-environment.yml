# What the tests of the Python backends run on, and what mypy reads. opmatch itself needs none of it.
channels:
  - conda-forge
dependencies:
  - python=3.13
  - pytorch=2.14.1=cpu*
  - numpy
  - pytest=9.1.1
  - mypy=1.20.0
  - ruff=0.16.9
  - pip
  - pip:
      - triton==3.9.0 # for its interpreter; conda-forge has it only with CUDA
