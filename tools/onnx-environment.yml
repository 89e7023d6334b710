# The models and the shape inference that a test holds `import` to. opmatch itself needs none of it.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - onnx=1.22.0
