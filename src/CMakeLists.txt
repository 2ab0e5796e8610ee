# Declares the library wds::<part> from the sources in the given folders.
function(wds_add_library target part)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  add_library(${target} ${sources})
  add_library(wds::${part} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${part} VERSION ${PROJECT_VERSION}
                                             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT WDS_INSTALL)  # another project builds only the parts that it links
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

wds_add_library(wds wds core io format codec views pipeline jobs)
target_compile_features(wds PUBLIC cxx_std_20)
target_include_directories(wds PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(wds
  PUBLIC wds_needs::nlohmann_json Threads::Threads
  PRIVATE wds_needs::libarchive wds_needs::libcurl wds_needs::isa-l wds_needs::xxhash wds_needs::utfcpp
          wds_needs::pugixml wds_needs::yaml-cpp wds_needs::libcrypto ${CMAKE_DL_LIBS})
# In position-independent code, g++ would otherwise inline no function that the library exports.
target_compile_options(wds PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition -fno-plt>)
# Only this file sees AWS's headers, whose folder may hold other libraries' too.
set_source_files_properties(io/stores/aws_library.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(WDS_HAS_AWS)
  set_source_files_properties(io/stores/aws_library.cpp PROPERTIES
    COMPILE_OPTIONS -idirafter${WDS_AWS_INCLUDE} COMPILE_DEFINITIONS WDS_SONAME_aws_c_auth="${WDS_AWS_SONAME}")
endif()

if(WDS_HAS_IMAGE)
  wds_add_library(wds_image image image)
  target_link_libraries(wds_image
    PUBLIC wds PRIVATE wds_needs::libjpeg-turbo wds_needs::libpng wds_needs::giflib wds_needs::Highway
    wds_needs::libwebp wds_needs::libwebpdemux wds_needs::isa-l wds_needs::pugixml wds_needs::libcrypto
    $<BUILD_INTERFACE:$<TARGET_NAME_IF_EXISTS:wds_loads::libtiff>> $<BUILD_INTERFACE:$<TARGET_NAME_IF_EXISTS:wds_loads::libavif>>)
  if(WDS_LINK_TIFF_AND_AVIF)
    target_link_libraries(wds_image PRIVATE ${WDS_tiff_LIBRARY} ${WDS_avif_LIBRARY})
    target_compile_definitions(wds_image PRIVATE WDS_LINK_TIFF_AND_AVIF)
  endif()
  get_target_property(sources wds_image SOURCES)
  if(WDS_HAS_OPENCV)
    target_compile_definitions(wds_image PRIVATE WDS_HAS_OPENCV)
    target_link_libraries(wds_image PUBLIC wds_needs::OpenCV)
  else()
    list(FILTER sources EXCLUDE REGEX "/opencv\\.cpp$")
  endif()
  set_target_properties(wds_image PROPERTIES SOURCES "${sources}")
  # Highway includes these files into themselves, and they are far too slow without optimisation.
  list(FILTER sources INCLUDE REGEX "_simd\\.cpp$")
  set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O2)
endif()

if(WDS_HAS_AUDIO)
  wds_add_library(wds_audio audio audio)
  wds_add_ffmpeg_versions(wds_audio)
  target_link_libraries(wds_audio PUBLIC wds PRIVATE wds_needs::libsndfile wds_needs::libmpg123 wds_needs::soxr)
endif()

if(WDS_HAS_VIDEO)
  wds_add_library(wds_video video video)
  target_link_libraries(wds_video PUBLIC wds_image wds_audio)
endif()

if(WDS_HAS_TORCH)
  wds_add_library(wds_torch torch torch)
  target_link_libraries(wds_torch PUBLIC wds torch)
  include(${PROJECT_SOURCE_DIR}/cmake/torch_backends.cmake)
  wds_find_backend_headers(backend_headers)
  target_include_directories(wds_torch SYSTEM PRIVATE ${backend_headers})
  set_target_properties(wds_torch PROPERTIES UNITY_BUILD ON)  # libtorch's headers are parsed only once
  if(Torch_VERSION AND Torch_VERSION VERSION_LESS 2.1)
    target_compile_options(wds_torch PUBLIC $<$<COMPILE_LANG_AND_ID:CXX,Clang>:-includewds/old_torch_on_clang.hpp>)
  endif()
endif()

if(WDS_TOOL)
  wds_require_package(CLI11 "the wds program")
  set(WDS_MISSING "")
  wds_find_library(utf8proc utf8proc.h utf8proc)
  if(WDS_MISSING)
    wds_fail_for_lack("the wds program" "${WDS_MISSING}")
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS cli/*.cpp)
  if(NOT WDS_HAS_IMAGE)
    list(FILTER sources EXCLUDE REGEX show.cpp)
  endif()
  add_executable(wds_tool ${sources})
  set_target_properties(wds_tool PROPERTIES OUTPUT_NAME wds)
  target_include_directories(wds_tool PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(wds_tool PRIVATE wds wds_needs::libarchive wds_needs::utfcpp wds_needs::utf8proc CLI11::CLI11
                        $<TARGET_NAME_IF_EXISTS:wds_image> $<TARGET_NAME_IF_EXISTS:wds_audio>
                        $<TARGET_NAME_IF_EXISTS:wds_video>)
  target_compile_definitions(wds_tool PRIVATE WDS_VERSION="${PROJECT_VERSION}"
                             $<$<BOOL:${WDS_HAS_IMAGE}>:WDS_HAS_IMAGE> $<$<BOOL:${WDS_HAS_AUDIO}>:WDS_HAS_AUDIO>
                             $<$<BOOL:${WDS_HAS_VIDEO}>:WDS_HAS_VIDEO>)
  wds_find_library(libcsv csv.h csv)
  if(TARGET wds_needs::libcsv)
    target_link_libraries(wds_tool PRIVATE wds_needs::libcsv)
    target_compile_definitions(wds_tool PRIVATE WDS_HAS_LIBCSV)
  else()
    message(STATUS "Leaving CSV and TSV manifests out of the wds program, since they need libcsv")
  endif()
  if(WDS_HAS_IMAGE AND WDS_HAS_OPENCV)
    set_source_files_properties(cli/commands/show.cpp PROPERTIES COMPILE_DEFINITIONS WDS_HAS_OPENCV)
  endif()
  set_source_files_properties(cli/commands/show.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
