# GCC's assembler shim. It needs libc alone and is never sanitized, so it builds wherever the
# runtime does.
add_executable(fluoro_as
  src/cc/main.c src/cc/arguments.c src/cc/listing.c src/cc/policy.c src/cc/sleds.c src/cc/system.c
  src/base/error.c src/base/map.c src/base/memory.c src/base/strings.c)
target_link_libraries(fluoro_as PRIVATE fluoro_flags)
set_target_properties(fluoro_as PROPERTIES
  OUTPUT_NAME as
  RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}/lib/fluoro/gcc>")

# Building the command builds everything that it uses.
foreach(part IN ITEMS fluoro_as fluoro_static fluoro_shared fluoro_object fluoro_calibrate)
  if(TARGET fluoro AND TARGET ${part})
    add_dependencies(fluoro ${part})
  endif()
endforeach()
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/include")
if(TARGET fluoro)
  configure_file(cmake/fluoro-cc fluoro-cc COPYONLY)
endif()

# A project that takes Fluoro by FetchContent or add_subdirectory gets what the package defines.
if(NOT top_level)
  include(cmake/FluoroInstrument.cmake)
  _fluoro_define("${PROJECT_BINARY_DIR}" "${PROJECT_BINARY_DIR}/include")
endif()
