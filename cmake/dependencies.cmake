# Finds what the library stands on, and sets WDS_HAS_OPENCV, WDS_HAS_IMAGE, WDS_HAS_AUDIO and WDS_HAS_TORCH.

include(${CMAKE_CURRENT_LIST_DIR}/wds-find.cmake)

wds_find_core()
if(WDS_MISSING)
  message(FATAL_ERROR "libwds needs the development files of: ${WDS_MISSING}. `./dev packages` lists Debian's names.")
endif()

foreach(part opencv image audio torch)
  string(TOUPPER ${part} PART)
  set(WDS_HAS_${PART} OFF)
  if(WDS_${PART})
    cmake_language(CALL wds_find_${part})
    if(NOT WDS_MISSING)
      set(WDS_HAS_${PART} ON)
    elseif(WDS_${PART} STREQUAL "AUTO")
      message(STATUS "Leaving out the ${part} part of libwds, which needs: ${WDS_MISSING}")
    else()
      message(FATAL_ERROR "The ${part} part of libwds needs the development files of: ${WDS_MISSING}")
    endif()
  endif()
endforeach()
