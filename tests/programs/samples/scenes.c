// Spends known amounts of processor time in known places. Each argument names a scene.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static volatile unsigned long sink;

static inline __attribute__((always_inline)) long running_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// By the thread's own clock, so that a busy machine changes nothing.
#define FOR_MS(ms) for (long end = running_ms() + (ms); running_ms() < end;)
#define BURN(ms) FOR_MS(ms) for (int turn = 0; turn < 100000; turn++) sink++

#ifdef PLUGIN
KEEP void PLUGIN(void)
{
    BURN(60);
}
#else
static char from[1 << 20], to[1 << 20];

static inline __attribute__((always_inline)) void folded_in(void)
{
    BURN(50); // line: inlined
}

KEEP void lines(void)
{
    BURN(150);   // line: heavy
    folded_in(); // line: call
    FOR_MS(100)
    {
        memcpy(to, from, sizeof to - sink % 2); // line: copy
        sink += (unsigned long)to[sink % 100];
    }
}

KEEP void sleeper(void)
{
    for (int i = 0; i < 10; i++)
        usleep(30000);
    sink++;
}

KEEP void worker(void)
{
    BURN(100);
}

static void *sleep_in_thread(void *unused)
{
    sleeper();
    sink++;
    return unused;
}

KEEP void waits(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, sleep_in_thread, NULL);
    worker();
    pthread_join(thread, NULL);
    sink++;
}

KEEP void call_kernel(FILE *noise)
{
    if (!noise)
        usleep(3000);
    FOR_MS(noise ? 3 : 0)
    sink += fread(to, 1, 1 << 16, noise);
}

KEEP void in_kernel(FILE *noise)
{
    call_kernel(noise);
    sink++;
}

KEEP void nap(void)
{
    call_kernel(NULL);
    sink++;
}

KEEP pid_t ends_in_a_jump(void)
{
    return getpid();
}

KEEP void *idler(void *unused)
{
    sink += (unsigned long)ends_in_a_jump();
    pause();
    return unused;
}

// None of the three has samples, unless the kernel is sampled.
KEEP void naps(void)
{
    pthread_t thread;
    for (int i = 0; i < 20; i++)
        pthread_create(&thread, NULL, idler, NULL);
    FILE *noise = fopen("/dev/urandom", "r");
    for (int i = 0; i < 100; i++) {
        in_kernel(noise);
        nap();
    }
    fclose(noise);
}

// 300 frames of 256 bytes, and one of 100,000, are each far more than a sample holds.
KEEP void recurse(int depth)
{
    volatile char room[240];
    room[0] = 1;
    if (depth)
        recurse(depth - 1);
    else
        BURN(100);
    sink += (unsigned long)room[0];
}

KEEP void roomy(void)
{
    volatile char room[100000];
    room[0] = 1;
    BURN(100);
    sink += (unsigned long)room[0];
}

KEEP void deep(void)
{
    recurse(300);
    roomy();
    sink++;
}

KEEP void handler(int number)
{
    BURN(60);
    sink += (unsigned long)number;
}

KEEP void signals(void)
{
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    sink++;
}

// The second is loaded where the first was.
KEEP void plugins(void)
{
    for (int i = 0; i < 2; i++) {
        void *library = dlopen(i ? "./second.so" : "./first.so", RTLD_NOW);
        ((void (*)(void))dlsym(library, i ? "second" : "first"))();
        dlclose(library);
    }
}

KEEP unsigned long tiny(unsigned long x)
{
    return x + 1;
}

KEEP void rare(void)
{
    BURN(40);
}

// Short enough to be counted, and now and then the caller of something long.
KEEP unsigned long step(unsigned long x)
{
    for (int i = 0; i < 20; i++)
        x = x * 6364136223846793005 + (x >> 29);
    if (__builtin_expect(from[0], 0))
        rare();
    return x + 1;
}

KEEP void steps(void)
{
    unsigned long x = 1, calls = 0;
    FOR_MS(600)
    for (int i = 0; i < 10000; i++, calls++)
        x = step(x);
    from[0] = 1;
    sink = step(x);
    printf("%lu\n", calls + 1);
}

KEEP void probes(void)
{
    unsigned long x = 0;
    FOR_MS(200)
    for (int i = 0; i < 10000; i++)
        x = tiny(x);
    sink = x;
    worker();
    sink++;
}

KEEP void early(void)
{
    BURN(2800);
}

KEEP void late(void)
{
    BURN(700);
}

// Sampling slows down in the course of it.
KEEP void lengthy(void)
{
    early();
    late();
    sink++;
}

KEEP void forever(void)
{
    puts("ready");
    fflush(stdout);
    for (;;) {
        BURN(4);
        sink = tiny(sink);
    }
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"lines", lines},     {"waits", waits}, {"deep", deep},     {"signals", signals},
                  {"plugins", plugins}, {"steps", steps}, {"probes", probes}, {"forever", forever},
                  {"lengthy", lengthy}, {"naps", naps}};
    for (int i = 1; i < count; i++)
        for (size_t k = 0; k < sizeof scenes / sizeof *scenes; k++)
            if (strcmp(words[i], scenes[k].name) == 0)
                scenes[k].play();
    return 0;
}
#endif
