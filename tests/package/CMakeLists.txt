# A user's project. With WDS_GIT it fetches libwds, and otherwise it finds an installed one.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

add_executable(consumer consumer.cpp)
if(WDS_GIT)
  include(FetchContent)
  FetchContent_Declare(wds GIT_REPOSITORY ${WDS_GIT} GIT_TAG main)
  FetchContent_MakeAvailable(wds)
  target_link_libraries(consumer PRIVATE wds::wds)
  # Only compiled, since linking it would build all parts once more.
  add_library(trainer OBJECT consumer.cpp)
  target_link_libraries(trainer PRIVATE wds::image wds::torch)
  target_compile_definitions(trainer PRIVATE WITH_IMAGE WITH_TORCH)
else()
  find_package(wds REQUIRED COMPONENTS image torch)
  target_link_libraries(consumer PRIVATE wds::image wds::torch)
  target_compile_definitions(consumer PRIVATE WITH_IMAGE WITH_TORCH)
endif()
