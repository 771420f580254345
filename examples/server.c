// A small threaded server with one rare slow request. It needs no network: the main thread makes up
// requests and queues them, and workers answer them.
//
//     fluoro cc gcc -O2 -g -pthread examples/server.c -o server
//     fluoro record --mode flight --trigger 'handle_request>20ms' --arg handle_request ./server
//     fluoro slowest handle_request
//
// Usage: server [-n REQUESTS] [-t SECONDS] [-w WORKERS] [-e EVERY] [-s MS] [-j MS]
//
//     -n  stop after this many requests (default 2000, or no limit with -t; 0 is no limit)
//     -t  stop after this many seconds
//     -w  worker threads (default 3)
//     -e  one request in this many is slow: 500, 1500 and so on for the default, 1000; 0 is none
//     -s  how long the slow request waits, in milliseconds (default 50)
//     -j  start a janitor, which now and then keeps the table of sessions locked for this long
//
// It prints "ready" once the workers have started, and the number of requests served at the end.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

// In a real server these functions would lie in files of their own. In one file, the compiler would
// merge them all into `worker`.
#if __has_attribute(noipa)
#define SEPARATE __attribute__((noipa))
#else
#define SEPARATE __attribute__((noinline))
#endif

enum { QUEUE_SIZE = 64, MAX_WORKERS = 64, FIELDS = 24, PAGE_SIZE = 4096, PASSES = 6 };
enum { JANITOR_REST_US = 200000 };

struct request {
    long id;
    uint32_t fields[FIELDS];
    uint32_t user;
};

static long slow_every = 1000;
static long stall_ms = 50;
static long compact_ms;
static atomic_bool stopping;
static atomic_long served;
static atomic_uint digest;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_request, has_room;
    long ids[QUEUE_SIZE];
    unsigned long pushed, popped;
    bool closed;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER,
           .has_request = PTHREAD_COND_INITIALIZER,
           .has_room = PTHREAD_COND_INITIALIZER};

static struct {
    pthread_mutex_t lock;
    long lookups;
} sessions = {.lock = PTHREAD_MUTEX_INITIALIZER};

SEPARATE void queue_push(long id)
{
    pthread_mutex_lock(&queue.lock);
    while (queue.pushed - queue.popped == QUEUE_SIZE)
        pthread_cond_wait(&queue.has_room, &queue.lock);
    queue.ids[queue.pushed++ % QUEUE_SIZE] = id;
    pthread_cond_signal(&queue.has_request);
    pthread_mutex_unlock(&queue.lock);
}

// The next request's id, or 0 once the queue is closed and empty.
SEPARATE long queue_pop(void)
{
    pthread_mutex_lock(&queue.lock);
    while (queue.pushed == queue.popped && !queue.closed)
        pthread_cond_wait(&queue.has_request, &queue.lock);
    long id = queue.pushed == queue.popped ? 0 : queue.ids[queue.popped++ % QUEUE_SIZE];
    if (queue.pushed - queue.popped <= QUEUE_SIZE / 2)
        pthread_cond_signal(&queue.has_room);
    pthread_mutex_unlock(&queue.lock);
    return id;
}

static void queue_close(void)
{
    pthread_mutex_lock(&queue.lock);
    queue.closed = true;
    pthread_cond_broadcast(&queue.has_request);
    pthread_mutex_unlock(&queue.lock);
}

SEPARATE uint32_t hash_step(uint32_t hash, uint32_t value)
{
    return (hash ^ value) * 16777619U;
}

SEPARATE uint32_t parse_field(long id, uint32_t index)
{
    return (uint32_t)id * 2654435761U >> (index % 16);
}

SEPARATE void parse_request(struct request *request)
{
    for (uint32_t i = 0; i < FIELDS; i++)
        request->fields[i] = parse_field(request->id, i);
}

SEPARATE bool cache_has_session(long id)
{
    return slow_every == 0 || id % slow_every != slow_every / 2;
}

// Stands for a query to a database on another machine.
SEPARATE void wait_for_database(void)
{
    struct timespec left = {stall_ms / 1000, stall_ms % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0)
        continue;
}

SEPARATE void load_session(struct request *request)
{
    pthread_mutex_lock(&sessions.lock);
    sessions.lookups++;
    pthread_mutex_unlock(&sessions.lock);
    if (!cache_has_session(request->id))
        wait_for_database();
    for (int i = 0; i < FIELDS; i++)
        request->user = hash_step(request->user, request->fields[i]);
}

SEPARATE void render_page(const struct request *request, uint8_t *page)
{
    uint32_t state = request->user | 1;
    for (int i = 0; i < PAGE_SIZE; i++) {
        state = state * 1664525U + 1013904223U;
        page[i] = (uint8_t)('a' + (state >> 28));
    }
}

// Most of a normal request's time goes here.
SEPARATE uint32_t compress_page(const uint8_t *page)
{
    uint32_t bits = 0;
    for (int distance = 1; distance <= PASSES; distance++)
        for (int i = distance; i < PAGE_SIZE; i++)
            bits = (bits << 5 | bits >> 27) * 31 + (uint32_t)(page[i] ^ page[i - distance]);
    return bits;
}

SEPARATE void send_response(uint32_t body)
{
    atomic_fetch_xor(&digest, body);
}

SEPARATE void handle_request(long id)
{
    struct request request = {.id = id};
    uint8_t page[PAGE_SIZE];
    parse_request(&request);
    load_session(&request);
    render_page(&request, page);
    send_response(compress_page(page));
    atomic_fetch_add(&served, 1);
}

SEPARATE void *worker(void *name)
{
    pthread_setname_np(pthread_self(), name);
    for (long id; (id = queue_pop()) != 0;)
        handle_request(id);
    return NULL;
}

// Stands for writing the table to a slow disk.
SEPARATE void write_sessions(void)
{
    usleep((useconds_t)compact_ms * 1000);
}

// The mistake is to keep the lock while writing.
SEPARATE void compact_sessions(void)
{
    pthread_mutex_lock(&sessions.lock);
    write_sessions();
    sessions.lookups = 0;
    pthread_mutex_unlock(&sessions.lock);
}

SEPARATE void *janitor(void *name)
{
    pthread_setname_np(pthread_self(), name);
    while (usleep(JANITOR_REST_US) != 0 || !stopping)
        compact_sessions();
    return NULL;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

SEPARATE void accept_requests(long limit, double seconds)
{
    double deadline = now() + seconds;
    for (long id = 1; (limit == 0 || id <= limit) && (seconds <= 0 || now() < deadline); id++)
        queue_push(id);
}

static int usage(void)
{
    (void)fputs("usage: server [-n REQUESTS] [-t SECONDS] [-w WORKERS] [-e EVERY] "
                "[-s MS] [-j MS]\n",
                stderr);
    return 2;
}

int main(int argc, char **argv)
{
    long limit = -1, workers = 3;
    double seconds = 0;
    for (int option; (option = getopt(argc, argv, "n:t:w:e:s:j:")) != -1;) {
        if (option == 'n')
            limit = strtol(optarg, NULL, 10);
        else if (option == 't')
            seconds = strtod(optarg, NULL);
        else if (option == 'w')
            workers = strtol(optarg, NULL, 10);
        else if (option == 'e')
            slow_every = strtol(optarg, NULL, 10);
        else if (option == 's')
            stall_ms = strtol(optarg, NULL, 10);
        else if (option == 'j')
            compact_ms = strtol(optarg, NULL, 10);
        else
            return usage();
    }
    if (optind < argc || workers < 1 || workers > MAX_WORKERS || slow_every < 0 || stall_ms < 0 ||
        compact_ms < 0)
        return usage();
    if (limit < 0)
        limit = seconds > 0 ? 0 : 2000;

    pthread_t threads[MAX_WORKERS + 1];
    char names[MAX_WORKERS][16];
    for (int i = 0; i < workers; i++) {
        (void)snprintf(names[i], sizeof names[i], "worker-%hhu", (unsigned char)(i + 1));
        if (pthread_create(&threads[i], NULL, worker, names[i]) != 0) {
            (void)fputs("server: cannot start a thread\n", stderr);
            return 1;
        }
    }
    if (compact_ms && pthread_create(&threads[workers], NULL, janitor, "janitor") == 0)
        workers++;
    puts("ready");
    (void)fflush(stdout);

    accept_requests(limit, seconds);
    queue_close();
    stopping = true;
    for (int i = 0; i < workers; i++)
        pthread_join(threads[i], NULL);
    printf("served %ld requests, digest %08x\n", atomic_load(&served), atomic_load(&digest));
    return 0;
}
