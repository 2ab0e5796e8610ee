# libtorch's headers for Gloo and NCCL include those libraries' own, which not every libtorch comes with.

# Sets `result` to the folders that hold them.
function(wds_find_backend_headers result)
  set(folders "")

  # Only the Gloo that came with this libtorch is sure to fit it. Without that, our own declarations stand in.
  find_path(WDS_GLOO_INCLUDE gloo/algorithm.h PATHS ${TORCH_INCLUDE_DIRS} NO_DEFAULT_PATH
            DOC "The folder that holds the headers of libtorch's Gloo")
  if(WDS_GLOO_INCLUDE)
    list(APPEND folders ${WDS_GLOO_INCLUDE})
  else()
    set(stand_ins ${CMAKE_CURRENT_BINARY_DIR}/gloo_stand_ins)
    foreach(header algorithm.h common/error.h context.h rendezvous/store.h transport/device.h)
      file(CONFIGURE OUTPUT ${stand_ins}/gloo/${header} CONTENT "#include \"torch/gloo_declarations.hpp\"\n")
    endforeach()
    list(APPEND folders ${stand_ins})
  endif()

  if(TARGET torch_cuda)
    # An nccl.h older than libtorch's has smaller structures, so the one that came with it goes first. pip keeps
    # that in a package beside torch.
    find_path(WDS_NCCL_INCLUDE nccl.h PATHS ${TORCH_INCLUDE_DIRS} ${TORCH_INSTALL_PREFIX}/../nvidia/nccl/include
              NO_DEFAULT_PATH DOC "The folder that holds nccl.h")
    find_path(WDS_NCCL_INCLUDE nccl.h HINTS ENV NCCL_INCLUDE_DIR ENV NCCL_ROOT ENV NCCL_HOME
              ${CUDAToolkit_INCLUDE_DIRS} ${CUDA_INCLUDE_DIRS} PATH_SUFFIXES include)
    if(WDS_NCCL_INCLUDE)
      list(APPEND folders ${WDS_NCCL_INCLUDE})
    else()
      message(WARNING "libtorch has CUDA, but nccl.h was not found, so wds::nccl_group() will refuse to run. "
                      "Set WDS_NCCL_INCLUDE to the folder that holds it.")
    endif()
  endif()
  set(${result} ${folders} PARENT_SCOPE)
endfunction()
