// Waits once in each way, inside a function of that name, for a thread that it names on its output:
// `CASE LINE WAKER`. The other thread acts only when the kernel says that this one is asleep.
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <fstream>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#define CASE extern "C" __attribute__((noinline)) void
#define AT(...) (armed = true, line = __LINE__, (void)(__VA_ARGS__), done = true)

static std::atomic<bool> armed, ready, done;
static std::atomic<int> line, waker;
static pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER, inheriting;
static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
static std::mutex standard;
static std::condition_variable changed;
static sem_t semaphore;
static int ends[2], pair[2];
static pthread_t helper;
static char byte;

CASE on_mutex()
{
    AT(pthread_mutex_lock(&plain));
}
CASE on_inheriting()
{
    AT(pthread_mutex_lock(&inheriting));
}
CASE on_rwlock()
{
    AT(pthread_rwlock_rdlock(&shared));
}
CASE on_standard()
{
    AT(std::lock_guard<std::mutex>(standard));
}
CASE on_semaphore()
{
    AT(sem_wait(&semaphore));
}
CASE on_join()
{
    AT(pthread_join(helper, nullptr));
}
CASE on_read()
{
    AT(read(ends[0], &byte, 1) + 1);
}
CASE on_sleep()
{
    AT(usleep(2000));
}

CASE on_condition()
{
    std::unique_lock<std::mutex> held(standard);
    AT(changed.wait(held));
}

CASE on_poll()
{
    pollfd watch = {pair[0], POLLIN, 0};
    AT(poll(&watch, 1, -1));
}

// It ends in a jump, and its caller sleeps next.
CASE on_jump()
{
    usleep(2000);
}

// Nothing here has to wait.
CASE on_nothing()
{
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    for (int i = 0; i < 1000; i++)
        AT(pthread_mutex_lock(&own) + pthread_mutex_unlock(&own) + write(ends[1], "x", 1) +
           read(ends[0], &byte, 1));
}

static bool main_sleeps()
{
    std::string text;
    std::getline(std::ifstream("/proc/self/task/" + std::to_string(getpid()) + "/syscall"), text);
    return isdigit(text[0]) && text.rfind("24 ", 0) != 0; // which is sched_yield
}

static void run(const char *name, void (*waits)(), std::function<void()> before,
                std::function<void()> after)
{
    armed = ready = done = false;
    std::thread other([&] {
        waker = gettid();
        before();
        ready = true;
        while (!done && (!armed || !main_sleeps()))
            std::this_thread::yield();
        after();
    });
    helper = other.native_handle();
    while (!ready)
        std::this_thread::yield();
    waits();
    if (waits == on_join)
        new (&other) std::thread;
    else
        other.join();
    printf("%s %d %d\n", name, line.load(), waker.load());
}

#define RUN(name, before, after) \
    run(                         \
        #name, name, [] { before; }, [] { after; })

static void *cancelled(void *)
{
    struct Guard {
        ~Guard()
        {
            puts("unwound 0 0");
        }
    } guard;
    armed = true;
    for (;;)
        pause();
}

int main()
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&inheriting, &attributes);
    if (sem_init(&semaphore, 0, 0) || pipe(ends) || socketpair(AF_UNIX, SOCK_STREAM, 0, pair))
        return 1;
    RUN(on_mutex, pthread_mutex_lock(&plain), pthread_mutex_unlock(&plain));
    RUN(on_inheriting, pthread_mutex_lock(&inheriting), pthread_mutex_unlock(&inheriting));
    RUN(on_rwlock, pthread_rwlock_wrlock(&shared), pthread_rwlock_unlock(&shared));
    RUN(on_standard, standard.lock(), standard.unlock());
    RUN(on_condition, , changed.notify_all());
    RUN(on_semaphore, , sem_post(&semaphore));
    RUN(on_join, , );
    RUN(on_read, , ready = write(ends[1], "x", 1));
    RUN(on_poll, , ready = write(pair[1], "x", 1));
    RUN(on_sleep, , );
    RUN(on_nothing, , );
    pthread_create(&helper, nullptr, cancelled, nullptr);
    on_jump();
    poll(nullptr, 0, 5);
    pthread_cancel(helper);
    return pthread_join(helper, nullptr);
}
