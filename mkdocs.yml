site_name: mini2d
site_description: Batch 2D collision, spatial search and rigid bodies for Python
strict: true
use_directory_urls: false
exclude_docs: |
  /hooks.py
  /images/make.py
  __pycache__/
hooks: [docs/hooks.py]

nav:
  - Start:
      - index.md
      - recipes.md
      - glossary.md
  - Arrays:
      - broadphase.md
      - search.md
      - indexes.md
      - dask.md
  - Worlds:
      - world.md
      - queries.md
      - motion.md
      - joints.md
      - characters.md
      - arenas.md
      - saved-worlds.md
  - Tools:
      - kernels.md
      - files.md
      - tiled.md
      - pictures.md
      - demo.md
      - shipping.md
  - Reference:
      - api.md
      - rules.md
      - performance.md
      - CHANGELOG.md
  - Inside:
      - how-it-works.md
      - solver.md
      - development.md
      - CONTRIBUTING.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme: readthedocs

markdown_extensions:
  - admonition
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            # Types and shapes are written in the docstrings, and one entry may describe several parameters.
            docstring_options: { warnings: false }
            docstring_section_style: list
            filters: ["!^_", "^__[gs]etitem__$"]
            heading_level: 3
            inherited_members: false
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
