# For `zensical build --strict`.
site_name: fastlr
site_description: Fast, exact logistic regression on Numba kernels
use_directory_urls: false # so that the built site opens from disk

nav:
  - Home: index.md
  - Guide:
      - getting-started.md
      - estimator.md
      - lasso.md
      - inference.md
      - formulas.md
      - groups.md
      - after-the-fit.md
      - ordinal-and-conditional.md
      - many.md
      - dask.md
      - kernels.md
      - saving.md
      - exporting.md
      - examples.md
      - threads-and-start-up.md
  - Coming from:
      - scikit-learn: from-scikit-learn.md
      - statsmodels: from-statsmodels.md
      - R's glm and glmnet: from-r.md
  - API reference:
      - reference/estimators.md
      - reference/inference.md
      - reference/many.md
      - reference/kernels.md
      - reference/utilities.md
  - How it works:
      - performance.md
      - numerical-methods.md
      - architecture.md
      - development.md

theme:
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_", "!^require_source$"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            line_length: 88
            show_attribute_values: false
            show_bases: false
            show_root_heading: true
            show_source: false
