# The Python package and the wds command, for rattler-build:
#   rattler-build build --recipe conda/recipe.yaml --channel conda-forge

package:
  name: libwds
  version: "0.2.0"

source:
  path: ..

build:
  number: 0
  skip: not linux
  script: python -m pip install . --no-deps --no-build-isolation
  python:
    version_independent: true  # The module uses Python's stable ABI.

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake >=3.25
    - ninja
  host:
    - python 3.12.*
    - python-abi3
    - pip
    - scikit-build-core
    - nanobind
    - cli11
    - nlohmann_json
    - utfcpp
    - aws-c-auth >=1
    - ffmpeg * lgpl*
    - giflib
    - isa-l
    - libarchive
    - libavif
    - libcurl
    - libhwy
    - libjpeg-turbo
    - libpng
    - libsndfile
    - libtiff
    - libutf8proc
    - libwebp-base
    - mpg123
    - openssl
    - pugixml
    - soxr
    - xxhash
    - yaml-cpp
    - zlib
  run:
    - python >=3.12
    - numpy >=1.24
    - cloudpickle >=2
    - isa-l

tests:
  - script:
      - python smoke.py
      - wds --version
    files:
      recipe:
        - smoke.py

about:
  summary: Streams WebDataset tar shards into distributed trainers
