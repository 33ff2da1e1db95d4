site_name: hone
site_dir: build/site
theme: readthedocs
strict: true
validation:
  anchors: warn
  omitted_files: warn

nav:
  - index.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/onnx-runtime.md
      - guides/provider.md
      - guides/pytorch.md
      - guides/overnight.md
      - guides/error-budget.md
      - guides/decoder.md
      - guides/own-operator.md
  - Reference:
      - install.md
      - commands.md
      - python.md
      - api.md
      - sessions.md
      - provider.md
      - pytorch.md
      - packages.md
      - configuration.md
      - models.md
      - operators.md
      - shapes.md
      - control-flow.md
      - error-budgets.md
      - instructions.md
      - language-models.md
      - jobs.md
      - records.md
      - machines.md
      - embedded.md
      - tvmc.md
      - performance.md
      - glossary.md
  - Internals:
      - architecture.md
      - schedules.md
      - ir.md
      - database.md

markdown_extensions:
  - pymdownx.highlight:
      use_pygments: true
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [tuner/python]
          options:
            show_root_heading: true
            show_source: false
            show_if_no_docstring: true
            filters: ["!^_"]
            merge_init_into_class: true
