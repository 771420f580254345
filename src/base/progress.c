#include "base/progress.h"

#include <pthread.h>

static struct {
    pthread_mutex_t lock;
    const struct progress_watcher *watcher;
    const char *label;
    uint64_t done, total;
} job = {.lock = PTHREAD_MUTEX_INITIALIZER};

void progress_watch(const struct progress_watcher *watcher)
{
    job.watcher = watcher;
}

void progress_begin(const char *label, uint64_t total)
{
    job.label = label;
    job.done = 0;
    job.total = total;
    progress_advance(0);
}

void progress_advance(uint64_t amount)
{
    if (!job.watcher || !job.label)
        return;
    pthread_mutex_lock(&job.lock);
    job.done += amount;
    job.watcher->update(job.label, job.done < job.total ? (double)job.done / (double)job.total : 1);
    pthread_mutex_unlock(&job.lock);
}

void progress_end(void)
{
    job.label = NULL;
    if (job.watcher)
        job.watcher->end();
}
