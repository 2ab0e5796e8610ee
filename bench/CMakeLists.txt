add_executable(measure measure.cpp)
target_link_libraries(measure PRIVATE wds::wds)
add_executable(crops crops.cpp)
target_link_libraries(crops PRIVATE wds::image)
if(WDS_HAS_TORCH)  # Only `./dev bench-ddp` builds this, since libtorch's headers are slow to compile.
  add_executable(data_parallel EXCLUDE_FROM_ALL data_parallel.cpp)
  target_compile_options(data_parallel PRIVATE -O0)
  target_link_libraries(data_parallel PRIVATE wds::torch)
endif()
