// `fluoro cc rustc`: sleds through -Z instrument-xray, which a stable rustc takes under
// RUSTC_BOOTSTRAP.
#pragma once

#include "cc/system.h"

bool rust_is_compiler(const char *name);
// Appends to `line` what makes `compiler` instrument and link the crate that `arguments` describe,
// and prepares the environment. Queries, build scripts and procedural macros need nothing.
bool rust_plan(struct words *line, const char *compiler, char *const *arguments, size_t count,
               struct error *err);
