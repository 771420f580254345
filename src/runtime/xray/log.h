// The registry of modes behind xray_log_interface.h. Lock held.
#pragma once

#include "runtime/xray/options.h"

// Selects and initialises a built-in mode, on the environment's word.
void log_start(enum option_group group);
