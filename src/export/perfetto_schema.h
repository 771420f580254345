// Field numbers and constants of Perfetto's schema, and the ids that Fluoro gives to tracks.
#pragma once

#include <stdint.h>

enum { TRACE_PACKET = 1 };
enum {
    PACKET_CHROME_EVENTS = 5,
    PACKET_CLOCK_SNAPSHOT = 6,
    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE = 10,
    PACKET_TRACK_EVENT = 11,
    PACKET_INTERNED_DATA = 12,
    PACKET_SEQUENCE_FLAGS = 13,
    PACKET_COMPRESSED = 50,
    PACKET_DEFAULTS = 59,
    PACKET_TRACK_DESCRIPTOR = 60,
    PACKET_PERF_SAMPLE = 66,
};
enum { SEQUENCE_CLEARED = 1 };
enum { DEFAULTS_TRACK_EVENT = 11, DEFAULTS_CLOCK = 58 };
enum { SNAPSHOT_CLOCK = 1, SNAPSHOT_CLOCK_ID = 1, SNAPSHOT_TIME = 2, SNAPSHOT_INCREMENTAL = 3 };
enum { BOOT_CLOCK = 6, SEQUENCE_CLOCK = 64 };
enum {
    SLICE_ANNOTATION = 4,
    SLICE_TYPE = 9,
    SLICE_NAME_ID = 10,
    SLICE_TRACK = 11,
    SLICE_NAME = 23,
    SLICE_FLOW = 47,
    SLICE_FLOW_END = 48,
};
enum slice_type { TYPE_BEGIN = 1, TYPE_END = 2, TYPE_INSTANT = 3 };
enum { ANNOTATION_BOOL = 2, ANNOTATION_INT = 4, ANNOTATION_STRING = 6, ANNOTATION_NAME = 10 };
enum { INTERNED_EVENT_NAME = 2, INTERNED_ID = 1, INTERNED_NAME = 2 };
enum {
    INTERNED_FUNCTION_NAME = 5,
    INTERNED_FRAME = 6,
    INTERNED_CALLSTACK = 7,
    INTERNED_MAPPING_PATH = 17,
    INTERNED_MAPPING = 19,
};
enum { FRAME_NAME_ID = 2, FRAME_MAPPING = 3, FRAME_ADDRESS = 4 };
enum { CALLSTACK_FRAME = 2, MAPPING_PATH = 7 };
enum { SAMPLE_PID = 2, SAMPLE_TID = 3, SAMPLE_CALLSTACK = 4 };
enum { TRACK_UUID = 1, TRACK_NAME = 2, TRACK_PROCESS = 3, TRACK_THREAD = 4, TRACK_PARENT = 5 };
enum { PROCESS_PID = 1, PROCESS_NAME = 6, THREAD_PID = 1, THREAD_TID = 2, THREAD_NAME = 5 };
enum { CHROME_METADATA = 2, METADATA_NAME = 1, METADATA_STRING = 2 };

// A thread's other tracks add a multiple of one of these powers of two to its own id.
enum { PERFETTO_DEEP_TRACK_SHIFT = 34, PERFETTO_SIDE_TRACK_SHIFT = 60 };

static inline uint64_t perfetto_thread_track(uint32_t thread)
{
    return 2 * (uint64_t)thread + 2;
}
