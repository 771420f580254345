# find_package(Fluoro): see FluoroInstrument.cmake. Fluoro::fluoro is the command.
include("${CMAKE_CURRENT_LIST_DIR}/FluoroInstrument.cmake")

# The real path, since /lib may be a link to /usr/lib.
get_filename_component(_fluoro_root "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_fluoro_root "${_fluoro_root}/../../.." ABSOLUTE)
_fluoro_define("${_fluoro_root}" "${_fluoro_root}/lib/fluoro/include")
if(EXISTS "${_fluoro_root}/bin/fluoro" AND NOT TARGET Fluoro::fluoro)
  add_executable(Fluoro::fluoro IMPORTED GLOBAL)
  set_property(TARGET Fluoro::fluoro PROPERTY IMPORTED_LOCATION "${_fluoro_root}/bin/fluoro")
endif()
unset(_fluoro_root)
