# Lets the core library load aws-c-auth at run time, if its headers are there. WDS_AWS_ROOT, in the environment,
# may name a conda environment that has it. Sets WDS_HAS_AWS.

set(WDS_HAS_AWS OFF)
if(WDS_AWS)
  find_path(WDS_AWS_INCLUDE aws/auth/credentials.h HINTS $ENV{WDS_AWS_ROOT}/include)
  find_library(WDS_AWS_LIBRARY aws-c-auth HINTS $ENV{WDS_AWS_ROOT}/lib)
  file(REAL_PATH ${WDS_AWS_LIBRARY} path)
  # From 1.0 on, the library's name promises its binary interface.
  if(WDS_AWS_INCLUDE AND path MATCHES "(libaws-c-auth\\.so\\.[1-9][0-9]*\\.[0-9]+)")
    set(WDS_HAS_AWS ON)
    set(WDS_AWS_SONAME ${CMAKE_MATCH_1})
  elseif(WDS_AWS STREQUAL "AUTO")
    message(STATUS "Leaving out AWS roles and single sign-on, which need aws-c-auth 1.0 or later")
  else()
    message(FATAL_ERROR "WDS_AWS needs the development files of aws-c-auth 1.0 or later, which conda-forge has")
  endif()
endif()
