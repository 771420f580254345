// The built-in modes: each is a configuration of the engine, with an encoding for its buffers.
// They share one state machine, whose transitions happen whole, under the lock:
//
//   uninitialised --init--> initialised --finalize--> finalised --flush--> uninitialised
//
// No transition waits for a thread. Finalize stops the session and encodes whatever is committed;
// a thread that is halfway through an event finishes it in memory that outlives the session.
// Basic mode streams instead: once initialised it stays so, and both other steps write it out.
#pragma once

#include <xray/xray_log_interface.h>

#include "runtime/engine/session.h"
#include "runtime/xray/image.h"
#include "runtime/xray/options.h"

// The functions run with the lock held.
struct mode {
    enum option_group group;
    unsigned takes, clears; // bits of the handler slots that init fills and empties
    // Makes a session as the settings say, and any image that is filled while it runs. Says why it
    // fails.
    struct session *(*create)(void);
    // Writes out what the session holds, or once it has stopped, completes the image.
    void (*drain)(struct session *);
    // The size of the image's buffer at `bytes`. NULL for the mode that streams.
    size_t (*buffer_size)(const char *bytes);
    // Readies the image for a file, and returns whether there is to be one.
    bool (*wants_file)(void);
    const char *loss_advice;

    XRayLogInitStatus status;
    bool provisional; // the environment started it, and the program's own init replaces it
    struct session *session;
    struct image *image;
    uint64_t lost_events, overwritten_events; // not yet reported
};

#pragma GCC visibility push(hidden)
extern struct mode basic_mode, fdr_mode, profiling_mode;
#pragma GCC visibility pop

// These take the lock. In a signal handler that interrupted a probe they change nothing.
XRayLogInitStatus mode_init(struct mode *mode, const char *options, size_t size);
XRayLogInitStatus mode_finalize(struct mode *mode);
XRayLogFlushStatus mode_flush(struct mode *mode);
void mode_process_buffers(struct mode *mode, const char *name,
                          void (*processor)(const char *, XRayBuffer));

// The rest need the lock held.

// Has the engine log for this mode, if it is initialised, and for no other.
void mode_select(struct mode *mode);
void mode_start_from_environment(struct mode *mode);
// The process is ending. Unless this is the `last` word, destructors of libraries may still run.
void modes_end(bool last);
// The mode whose buffers the iterator yields, or NULL.
extern __attribute__((visibility("hidden"))) struct mode *iterated_mode;

// For the modes themselves.

// With the clock chosen and the threshold in its ticks.
struct arena_config mode_config(enum arena_mode kind, uint64_t threshold_us);
// How many buffers to reserve when nobody has said: `wanted`, unless address space is rationed.
uint32_t mode_affordable(uint64_t wanted, uint32_t buffer_size);
// For session_traits.orphaned: a forked child had no memory for buffers of its own.
void mode_orphaned(struct session *session);
