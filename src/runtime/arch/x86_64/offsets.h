// The offsets that fast_paths.S relies on. arch.c holds each against its struct.
#pragma once

#define THREAD_GUARD 0
#define THREAD_GATE_PROFILE 8
#define THREAD_GATE_COUNT 16
#define THREAD_GATE_EVENTS 24

// The first tracer, from the start of its thread.
#define TRACER_TOP 32
#define TRACER_LIMIT 40
#define TRACER_REACH 48
#define TRACER_FIBER_RETURN 56
#define TRACER_BUFFER 64
#define TRACER_FILLED 72
#define TRACER_ROOM 76
#define TRACER_TIME_HIGH 80
#define TRACER_HISTOGRAM_COUNT 84
#define TRACER_TABLE 88
#define TRACER_TABLE_MASK 96
#define TRACER_HISTOGRAMS 104
#define TRACER_CPU_SOURCE 112
#define TRACER_CPU 120
#define TRACER_SEQUENCE 124
#define TRACER_MIN_TICKS 128
#define TRACER_JUMPS_END_CALLS 136
#define TRACER_UNTRACED 144

#define BUFFER_FILTERED 40

#define CONTROL_COUNTER_TLS 32

#define FRAME_SP 0
#define FRAME_RETURN 8
#define FRAME_PLACE 16
#define FRAME_ID 24
#define FRAME_FLAGS 28
#define FRAME_LINKS 30
#define FRAME_POSITION 32
#define FRAME_SIZE 40

#define NODE_PENDING 2
#define NODE_HISTOGRAM 12
#define NODE_CALLS 16
#define NODE_TOTAL 24
#define NODE_MAX 32
#define NODE_START 40

#define ID_MASK 0x0fffffff
#define EXIT_WORD 0x10000000
#define TAIL_WORD 0x20000000
#define MARKED 0x10000000
#define COUNTED_BYTE 0x20
#define MARGIN 0x10000
#define JUMPED 1
#define LINKED 2
#define MAX_LINKS 64
#define UNTRACED_MULTIPLIER 0x61c88647
#define UNTRACED_SHIFT 27
#define KEY_SHIFT 24
#define KEY_MULTIPLIER 0x9e3779b97f4a7c15
#define SHORT_TICKS 4096
