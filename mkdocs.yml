site_name: fwdgrad
theme: readthedocs
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Quick start: index.md
  - Using fwdgrad:
      - forward-mode.md
      - jacobians-and-gradients.md
      - solvers.md
      - large-jacobians.md
      - unmodified-code.md
      - labelled.md
      - scipy.md
      - scipy-stats.md
      - scipy-interpolation.md
      - scipy-linalg.md
      - jit.md
      - loops.md
      - platforms.md
      - gpu.md
      - singular-points.md
      - explain.md
      - custom-rules.md
      - extending.md
      - autograd-and-jax.md
  - Recipes:
      - recipes/index.md
      - recipes/calibration.md
      - recipes/constrained.md
      - recipes/many-points.md
      - recipes/long-loops.md
      - recipes/other-packages.md
  - Reference:
      - glossary.md
      - api.md
      - conventions.md
      - silent-errors.md
      - support.md
      - functions.md
      - performance.md
      - architecture.md
  - Tutorial:
      - tutorial/index.md
      - tutorial/dual-numbers.md
      - tutorial/boxes.md
      - tutorial/nesting.md
      - tutorial/batching.md
      - tutorial/transposition.md
      - tutorial/hvp.md
      - tutorial/jit.md
      - tutorial/rewriting.md
      - tutorial/loops.md
