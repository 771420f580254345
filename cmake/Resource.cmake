# Resource directories with which plain clang links Fluoro: lib/fluoro/resource/VERSION for each
# clang on this machine. They hold links into it, so an installation gets the script that makes them.
configure_file(cmake/fluoro-resource-dir fluoro-resource-dir COPYONLY)
install(PROGRAMS cmake/fluoro-resource-dir DESTINATION bin)
if(CMAKE_CROSSCOMPILING)
  return()
endif()

set(folders "")
foreach(version RANGE 14 30)
  find_program(FLUORO_CLANG_${version} clang-${version})
  mark_as_advanced(FLUORO_CLANG_${version})
  if(NOT EXISTS "${FLUORO_CLANG_${version}}")
    continue()
  endif()
  set(folder "${PROJECT_BINARY_DIR}/lib/fluoro/resource/${version}")
  set(stamp "${PROJECT_BINARY_DIR}/CMakeFiles/resource-${version}.stamp")
  add_custom_command(OUTPUT "${stamp}"
    COMMAND "${CMAKE_COMMAND}" -E rm -rf "${folder}"
    COMMAND "${PROJECT_BINARY_DIR}/fluoro-resource-dir" "${FLUORO_CLANG_${version}}" "${folder}"
      > "${stamp}"
    DEPENDS fluoro_static fluoro_object cmake/fluoro-resource-dir
    COMMENT "Making the resource directory for clang ${version}"
    VERBATIM)
  list(APPEND folders "${stamp}")
endforeach()
add_custom_target(fluoro_resource ALL DEPENDS ${folders})
