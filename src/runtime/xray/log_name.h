// Creates a log under XRay's name: the prefix, the program's name and six random characters.
#pragma once

#include "runtime/os/log_file.h"

// Lock held. Says why it fails.
bool log_file_create(struct log_file *file);
