# Builds the page of `fluoro view` into the tool. This file is included once, to add the rule, and
# the rule runs it again as a script, which writes the C file that cli/page/assets.h declares.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  set(viewer "${PROJECT_SOURCE_DIR}/viewer")
  set(assets "${PROJECT_BINARY_DIR}/generated/page_assets.c")
  file(GLOB files CONFIGURE_DEPENDS "${viewer}/src/*.js" "${viewer}/style/*.css")
  add_custom_command(OUTPUT "${assets}"
    COMMAND "${CMAKE_COMMAND}" "-DVIEWER=${viewer}" "-DOUTPUT=${assets}"
            -P "${CMAKE_CURRENT_LIST_FILE}"
    DEPENDS ${files} "${viewer}/page.html" "${CMAKE_CURRENT_LIST_FILE}"
    COMMENT "Embedding the viewer"
    VERBATIM)
  target_sources(fluoro_tool PRIVATE "${assets}")
  return()
endif()
cmake_policy(VERSION 3.20)

# Appends a module to `script`, after those that it imports. Each keeps a scope of its own.
function(add_module name importers)
  if(name IN_LIST importers)
    message(FATAL_ERROR "viewer/src/${name}.js imports itself through: ${importers}")
  elseif(name IN_LIST added)
    return()
  endif()
  file(READ "${VIEWER}/src/${name}.js" text)
  set(import "\nimport ({[^}]*}) from \"\\./([a-z_]+)\\.js\"")
  set(export "\nexport ((async function|function|class|const) ([A-Za-z0-9_]+))")

  string(REGEX MATCHALL "${import}" imports "${text}")
  list(TRANSFORM imports REPLACE "${import}" "\\2")
  foreach(imported IN LISTS imports)
    add_module(${imported} "${importers};${name}")
  endforeach()
  string(REGEX MATCHALL "${export}" exports "${text}")
  list(TRANSFORM exports REPLACE "${export}" "\\3")
  list(JOIN exports ", " exports)

  string(REGEX REPLACE "${import}" "\nconst \\1 = modules.\\2" text "${text}")
  string(REGEX REPLACE "${export}" "\n\\1" text "${text}")
  if(text MATCHES "\n(import|export) [^\n]*|</script|<!--")
    message(FATAL_ERROR "viewer/src/${name}.js cannot be embedded with: ${CMAKE_MATCH_0}")
  endif()
  set(script "${script}{\n${text}modules.${name} = { ${exports} };\n}\n" PARENT_SCOPE)
  set(added ${added} ${name} PARENT_SCOPE)
endfunction()

# Appends to `source` an array with the bytes that `hex` spells.
function(add_array declaration hex)
  string(REPEAT "." 32 line)
  string(REGEX REPLACE "(${line})" "\\1\n" hex "${hex}")
  string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," bytes "${hex}")
  set(source "${source}const unsigned char ${declaration} = {\n${bytes}\n};\n" PARENT_SCOPE)
endfunction()

set(script "const modules = {};\n")
add_module(main "")
foreach(sheet theme controls frame graphs functions summary)
  file(READ "${VIEWER}/style/${sheet}.css" text)
  string(APPEND style "${text}")
endforeach()
file(READ "${VIEWER}/page.html" template)

set(source "#include \"cli/page/assets.h\"\n")
foreach(asset template script style)
  string(HEX "${${asset}}" hex)
  add_array("page_${asset}[]" "${hex}00")
endforeach()
foreach(asset script style)
  string(SHA256 hash "${${asset}}")
  add_array("page_${asset}_hash[PAGE_HASH_SIZE]" "${hash}")
endforeach()
file(WRITE "${OUTPUT}" "${source}")
