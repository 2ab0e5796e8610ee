# The manual and the API reference as a site. Its settings are in scripts/docs.

# ruff lays out the signatures.
docs_tools=(python=3.12 mkdocs=1.6 mkdocs-material=9.7 mkdocstrings=1.0 mkdocstrings-python=2.0 griffe=2.0 markdown=3.11
  pymdown-extensions=10.21 pygments=2.21 doxygen=1.18 ruff=0.16)

docs() {
  conda_environment "$cache/docs" "${docs_tools[@]}"
  rm -rf build-docs
  # The pages keep their places relative to each other, so that their links work as in the repository.
  mkdir -p build-docs/pages/reference
  cp -r README.md CHANGELOG.md docs scripts/docs/wide.css build-docs/pages
  "$cache/docs/bin/doxygen" scripts/docs/Doxyfile
  PATH=$cache/docs/bin:$PATH NO_MKDOCS_2_WARNING=1 python -B -m mkdocs build --strict --config-file scripts/docs/mkdocs.yml
  echo "The site is build-docs/site/index.html. Its search needs a server: python3 -m http.server -b 127.0.0.1 -d build-docs/site"
}
