add_executable(measure measure.cpp)
target_link_libraries(measure PRIVATE wds::image)
target_compile_options(measure PRIVATE -O0)  # it compiles faster, and the library does the work
