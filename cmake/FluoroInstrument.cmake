# What Fluoro offers a CMake project, whether by find_package or by FetchContent:
#
#   fluoro_instrument(TARGET...)   compile with sleds, and link what each kind of target needs
#   Fluoro::headers                fluoro.h and xray/*.h
#   Fluoro::static                 the runtime, for an executable
#   Fluoro::shared                 the runtime as libfluoro.so

# `root` is an installation's prefix or Fluoro's build folder: both are laid out alike.
function(_fluoro_define root headers)
  if(TARGET Fluoro::headers)
    return()
  endif()
  set_property(GLOBAL PROPERTY FLUORO_ROOT "${root}")
  foreach(name IN ITEMS headers static shared)
    add_library(Fluoro::${name} INTERFACE IMPORTED GLOBAL)
    set_property(TARGET Fluoro::${name} PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${headers}")
    if(TARGET fluoro_${name})
      add_dependencies(Fluoro::${name} fluoro_${name})
    endif()
  endforeach()
  # Nothing refers to the runtime, so the linker has to be told to keep it.
  target_link_options(Fluoro::static INTERFACE
    "LINKER:--whole-archive,${root}/lib/libfluoro.a,--no-whole-archive"
    "LINKER:--dynamic-list=${root}/lib/fluoro/exports.list")
  set_property(TARGET Fluoro::static PROPERTY INTERFACE_LINK_DEPENDS "${root}/lib/libfluoro.a")
  target_link_libraries(Fluoro::shared INTERFACE
    -Wl,--push-state,--no-as-needed "${root}/lib/libfluoro.so" -Wl,--pop-state)
endfunction()

function(_fluoro_check_compiler language)
  set(id "${CMAKE_${language}_COMPILER_ID}")
  set(version "${CMAKE_${language}_COMPILER_VERSION}")
  set(machine "${CMAKE_SYSTEM_PROCESSOR}")
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SIZEOF_VOID_P EQUAL 8 AND (
      (id STREQUAL "GNU" AND version VERSION_GREATER_EQUAL 9 AND machine STREQUAL "x86_64") OR
      (id STREQUAL "Clang" AND version VERSION_GREATER_EQUAL 14
        AND machine MATCHES "^(x86_64|aarch64)$")))
    return()
  endif()
  message(FATAL_ERROR "Fluoro cannot instrument with ${id} ${version} for ${machine}. On 64-bit "
    "Linux, use GCC 9 or later for x86-64, or clang 14 or later for x86-64 or AArch64.")
endfunction()

function(fluoro_instrument)
  get_property(root GLOBAL PROPERTY FLUORO_ROOT)
  set(GNU_options "-B${root}/lib/fluoro/gcc/" -fprofile -mfentry -minstrument-return=call)
  set(Clang_options -fxray-instrument -fxray-instruction-threshold=1)

  foreach(target IN LISTS ARGN)
    foreach(language IN ITEMS C CXX)
      if(NOT CMAKE_${language}_COMPILER_LOADED)
        continue()
      endif()
      _fluoro_check_compiler(${language})
      set(options "${${CMAKE_${language}_COMPILER_ID}_options}")
      # First, so that the target's own -fxray options win.
      target_compile_options(${target} BEFORE PRIVATE "$<$<COMPILE_LANGUAGE:${language}>:${options}>")
      if(CMAKE_${language}_COMPILER_ID STREQUAL "GNU")
        # With link-time optimisation, GCC generates the code while it links.
        target_link_options(${target} PRIVATE "$<$<LINK_LANGUAGE:${language}>:${options}>")
      endif()
    endforeach()
    target_compile_definitions(${target} PRIVATE __FLUORO__=1)

    # Not target_link_libraries, which would tie the project to one of its two signatures.
    get_target_property(headers Fluoro::headers INTERFACE_INCLUDE_DIRECTORIES)
    target_include_directories(${target} SYSTEM PRIVATE "${headers}")
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "EXECUTABLE")
      set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES Fluoro::static)
    elseif(type MATCHES "^(SHARED|MODULE)_LIBRARY$")
      target_link_options(${target} PRIVATE "${root}/lib/fluoro/object.o")
      set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${root}/lib/fluoro/object.o")
    endif()
    if(TARGET fluoro_as)
      add_dependencies(${target} fluoro_as fluoro_object)
    endif()
  endforeach()
endfunction()
