// The recorder's end of an arena: it makes the memory, shows that it is alive, and sleeps until a
// program wants it. The memory has no name, so nothing is left behind however the recorder ends.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "format/arena.h"

struct host {
    struct arena_view view;
    struct arena_config config;
    uint64_t nonce;
    uint64_t size;      // of the arena, with its watches
    uint64_t committed; // bytes of buffers, by host_commit_ahead()
    uint32_t posts;     // arena.posts at the last host_take_posts()
    int fd;
    char *path;      // as the program is to open it
    char *temporary; // as we unlink it, if it has a name after all
};

// Gives each process `memory` bytes, and sets the quota to match. A `guest` other than 0 is a
// running process that has to open the arena, perhaps as another user or from a container.
bool host_create(struct host *host, const struct arena_config *config, uint64_t memory, pid_t guest,
                 struct error *err);
// Commits a step more of the memory that the growing rings of `processes` will need, staying no
// further ahead than they have come. Returns whether it did.
bool host_commit_ahead(struct host *host, size_t processes);
// Frees the pages of a buffer that the recorder holds, all but its first.
void host_discard_buffer(const struct host *host, uint32_t index);
// Frees the segments and the row of a process that has gone.
void host_release_process(const struct host *host, uint32_t row);
// Whether any process has left something for the recorder since the last call.
bool host_take_posts(struct host *host);
// The guest has opened the arena.
void host_unlink(struct host *host);
// The recorder whose arena a process has mapped, or 0.
pid_t host_recorder_of(pid_t pid);
// Whether any process has the arena mapped.
bool host_in_use(const struct host *host);
// Whether the header is as we wrote it.
bool host_intact(const struct host *host);

// Returns at once if the bell has rung since `host_bell` gave `seen`.
void host_sleep(const struct host *host, uint32_t seen, uint64_t timeout_ns);
static inline uint32_t host_bell(const struct host *host)
{
    return atomic_load(&host->view.header->doorbell);
}

// There are none unless the configuration is `watching`.
static inline struct watch *host_watches(const struct host *host)
{
    return (struct watch *)((char *)host->view.header + arena_watches_at(&host->view.layout));
}

// Wakes the threads that wait for a buffer or an answer.
void arena_wake_waiters(const struct arena_view *view);
// Tells every process to stop recording.
void host_close(struct host *host);
// Also frees the pages, which a process that lives on would otherwise keep.
void host_destroy(struct host *host);
