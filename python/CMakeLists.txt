if(NOT WDS_HAS_IMAGE OR NOT WDS_HAS_AUDIO)
  message(FATAL_ERROR "The Python package needs wds::image and wds::audio; `./dev packages` lists what they need")
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2.5 CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
get_target_property(nanobind_library _core LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX ^nanobind)
target_compile_options(${nanobind_library} PRIVATE -w)
set_target_properties(${nanobind_library} PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
target_include_directories(_core PRIVATE src ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(_core PRIVATE WDS_VERSION="${PROJECT_VERSION}" $<$<BOOL:${WDS_HAS_VIDEO}>:WDS_HAS_VIDEO>)
target_link_libraries(_core PRIVATE wds::image wds::audio $<TARGET_NAME_IF_EXISTS:wds_video>)
# The module exports only its entry point, so that it cannot clash with another copy of the library or of libstdc++.
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: PyInit__core; local: *; };")
target_link_options(_core PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
target_link_options(_core PRIVATE LINKER:--wrap=__gxx_personality_v0) # src/unwinding.cpp says why.
set_target_properties(_core PROPERTIES UNITY_BUILD_BATCH_SIZE 7)

if(SKBUILD)
  install(TARGETS _core DESTINATION libwds)
  install(TARGETS wds_tool DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()
