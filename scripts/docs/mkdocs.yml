# './dev docs' fills docs_dir, and hooks.py adds the reference and the navigation.
site_name: libwds
docs_dir: ../../build-docs/pages
site_dir: ../../build-docs/site
use_directory_urls: false
hooks: [hooks.py]
extra_css: [wide.css]

theme:
  name: material
  font: false # It would come from the network.
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight, toc.follow]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

not_in_nav: "*.*.md" # the pages that show source files

# With --strict, each warning fails the build.
validation:
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: { default_lang: python } # for the indented examples in docstrings
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } # the same anchors as on GitHub

plugins:
  - search:
      separator: '[\s\-,:.()"]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [../../python]
          options:
            allow_inspection: false # Nothing is imported, so the package need not be built.
            filters: public
            extensions: ["hooks.py:WithoutSpecialMethods"]
            members_order: alphabetical
            merge_init_into_class: true
            separate_signature: true
            line_length: 90
            show_if_no_docstring: true
            show_root_heading: true
            heading_level: 1
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
            show_symbol_type_toc: true
            signature_crossrefs: true
            summary: { classes: true, functions: true }
