site_name: bayesieve
site_description: Which few of thousands of variables drive an outcome, by what rule, and how surely.
use_directory_urls: false  # so that site/index.html opens from disk

theme:
  name: readthedocs
  highlightjs: false
extra_css: [site.css]

nav:
  - Home: index.md
  - Start: [tutorial.md, coming-from.md, glossary.md]
  - Models: [regression.md, probit.md, boolean.md, rules.md, networks.md, random-effects.md, priors.md, pathways.md]
  - Use: [input.md, results.md, command-line.md, report.md, estimators.md, scale.md]
  - Look up: [limits.md, performance.md, algorithms.md, saved-format.md, reference.md]
  - Develop: [development.md, architecture.md]

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  refresh.py
  __pycache__/

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/reference]
          options:
            extensions: [docs/hooks.py:Docstrings]
            docstring_style: numpy
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}  # steps pass theirs on
            merge_init_into_class: true
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            docstring_section_style: list
            filters: ["!^_"]
