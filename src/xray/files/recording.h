// Fluoro's recordings, and XRay's profiles, as logs: see xray_log_open.
#pragma once

#include "xray/files/log.h"

// The id under which such a log's records know a row of trace->functions.
int32_t xray_recording_id(const struct xray_log *log, uint32_t function);
