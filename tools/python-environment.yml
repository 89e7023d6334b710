# What the tests of the Python backends run on, and what mypy reads. opmatch itself needs none of it.
channels:
  - conda-forge
dependencies:
  - python=3.13
  - pytorch=2.14.1=cpu*
  - numpy
  - mypy=1.20.0
  - ruff=0.16.9
