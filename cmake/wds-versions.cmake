# The least version of each dependency, how to tell which version is installed, and how to install one.

# Sets `least` and `sources` in the caller, or leaves them empty for a library of which any version will do.
# A source is a pkg-config file beside the library, or HEADER:PREFIX for macros such as PREFIX_MAJOR.
function(wds_least_version name)
  set(table
    "libcurl       7.81   curl/curlver.h:LIBCURL_VERSION"
    "libarchive    3.5    libarchive.pc"
    "nlohmann_json 3.11.2 nlohmann/detail/abi_macros.hpp:NLOHMANN_JSON_VERSION nlohmann/json.hpp:NLOHMANN_JSON_VERSION"
    "isa-l         2.30   isa-l.h:ISAL"
    "xxhash        0.8    xxhash.h:XXH_VERSION"  # Older ones give other hashes, and so other orders.
    "pugixml       1.11   pugixml.pc"
    "yaml-cpp      0.6.3  yaml-cpp.pc"
    "libcrypto     1.1.1  libcrypto.pc"
    "utf8proc      2.2    utf8proc.h:UTF8PROC_VERSION"
    "libcsv        3.0    csv.h:CSV"
    "libjpeg-turbo 2.0    libjpeg.pc"
    "libpng        1.6    png.h:PNG_LIBPNG_VER"
    "giflib        5.1    gif_lib.h:GIFLIB"
    "Highway       1.0    hwy/base.h:HWY hwy/highway.h:HWY"
    "libwebp       1.0    libwebp.pc"
    "OpenCV        4.0    opencv2/core/version.hpp:CV_VERSION"
    "libsndfile    1.1    sndfile.pc"
    "libmpg123     1.26   libmpg123.pc"
    "soxr          0.1.2  soxr.pc"
    # These are told by their CMake packages, or by a function that the least version brought.
    "libtorch      1.13"
    "CLI11         2.1"
    "Catch2        2.13"
    "FFmpeg        4.3"
    "libtiff       4.5"
    "libavif       0.9.1")
  list(FILTER table INCLUDE REGEX "^${name} ")
  separate_arguments(row UNIX_COMMAND "${table}")
  list(POP_FRONT row first version)
  set(least "${version}" PARENT_SCOPE)
  set(sources "${row}" PARENT_SCOPE)
endfunction()

# Sets `result` to the version that the first usable source states, or to nothing.
function(wds_installed_version result sources headers library)
  set(version "")
  foreach(source IN LISTS sources)
    if(source MATCHES "(.+):(.+)")
      set(file ${headers}/${CMAKE_MATCH_1})
      set(pattern "^# *define +${CMAKE_MATCH_2}_(MAJOR|MINOR|PATCH|RELEASE|REVISION)(_VERSION)?[ \t]+([0-9]+).*")
    else()
      get_filename_component(folder "${library}" DIRECTORY)
      set(file ${folder}/pkgconfig/${source})
      set(pattern "^(Version)(: *)([0-9.]+).*")
    endif()
    if(version STREQUAL "" AND EXISTS "${file}")
      file(STRINGS "${file}" parts REGEX "${pattern}")
      list(TRANSFORM parts REPLACE "${pattern}" "\\3")
      list(JOIN parts . version)
    endif()
  endforeach()
  set(${result} "${version}" PARENT_SCOPE)
endfunction()

# Sets `result` to what an error should ask for, such as "libcurl 7.81 or later (found 7.74.0 in /usr/include)".
# Without a version, it gives the part before the parentheses.
function(wds_describe_need result name version place)
  wds_least_version(${name})
  set(text ${name})
  if(least)
    string(APPEND text " ${least} or later")
  endif()
  if(version)
    string(APPEND text " (found ${version} in ${place})")
  endif()
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

# Sets `result` to the commands that install the libraries in `needs`, a text such as WDS_MISSING.
function(wds_how_to_install result needs)
  set(table  # The name, the package of Debian and Ubuntu, and that of conda-forge.
    "libcurl       libcurl4-openssl-dev    libcurl"
    "libarchive    libarchive-dev          libarchive"
    "nlohmann_json nlohmann-json3-dev      nlohmann_json"
    "isa-l         libisal-dev             isa-l"
    "xxhash        libxxhash-dev           xxhash"
    "utfcpp        libutfcpp-dev           utfcpp"
    "pugixml       libpugixml-dev          pugixml"
    "yaml-cpp      libyaml-cpp-dev         yaml-cpp"
    "libcrypto     libssl-dev              openssl"
    "utf8proc      libutf8proc-dev         libutf8proc"
    "libjpeg-turbo libjpeg-dev             libjpeg-turbo"
    "libpng        libpng-dev              libpng"
    "giflib        libgif-dev              giflib"
    "Highway       libhwy-dev              libhwy"
    "libwebp       libwebp-dev             libwebp-base"
    "libwebpdemux  libwebp-dev             libwebp-base"
    "OpenCV        libopencv-imgcodecs-dev libopencv"
    "libsndfile    libsndfile1-dev         libsndfile"
    "libmpg123     libmpg123-dev           mpg123"
    "soxr          libsoxr-dev             soxr"
    "libtorch      libtorch-dev            libtorch"
    "CLI11         libcli11-dev            cli11"
    "Catch2        catch2                  catch2")
  set(from_apt "")
  set(from_conda "")
  foreach(row IN LISTS table)
    separate_arguments(row UNIX_COMMAND "${row}")
    list(POP_FRONT row name debian conda)
    if(", ${needs}," MATCHES ", ${name}[ ,]")
      wds_least_version(${name})
      if(least)
        set(conda "'${conda}>=${least}'")
      endif()
      string(APPEND from_apt " ${debian}")
      string(APPEND from_conda " ${conda}")
    endif()
  endforeach()

  # Creating the folder again would remove what an earlier error had the user install.
  set(folder "$ENV{HOME}/libwds-deps")
  set(verb create)
  if(EXISTS "${folder}/conda-meta")
    set(verb install)
  endif()
  # CMake does not wrap indented lines. The linker's flags give conda-forge's libraries their own libstdc++.
  string(CONCAT text "Where Debian or Ubuntu has such a version, run\n  sudo apt install${from_apt}\n"
                "Otherwise run\n"
                "  micromamba ${verb} -y -p ~/libwds-deps -c conda-forge${from_conda}\n"
                "and configure again with\n  --fresh -DCMAKE_PREFIX_PATH=$HOME/libwds-deps "
                "\"-DCMAKE_EXE_LINKER_FLAGS=-L$HOME/libwds-deps/lib -Wl,-rpath,$HOME/libwds-deps/lib\"\n")
  set(${result} "${text}" PARENT_SCOPE)
endfunction()
