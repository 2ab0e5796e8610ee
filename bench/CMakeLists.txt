add_executable(measure measure.cpp)
target_link_libraries(measure PRIVATE wds::wds)
add_executable(crops crops.cpp)
target_link_libraries(crops PRIVATE wds::image)
