// Makes logs with XRay's own runtime. Usage: main SCENE [MODE OPTIONS]
#include <sys/wait.h>
#include <unistd.h>
#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>

#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#define TRACED [[clang::xray_always_instrument, gnu::noinline]]

static volatile long sink;

TRACED void leaf(long rounds)
{
    for (long i = 0; i < rounds * 100; i++)
        sink = i;
}

TRACED [[clang::xray_log_args(1)]] void with_argument(long value)
{
    leaf(value);
    sink = 1;
}

TRACED void jump(long rounds)
{
    sink = 2;
    leaf(rounds);
}

TRACED static int recurse(int depth)
{
    int below = depth ? recurse(depth - 1) : 0;
    sink = below;
    return below + 1;
}

template <class T, class F> TRACED T &first_of(std::vector<std::vector<T>> &rows, F visit)
{
    visit(1);
    return rows[0][0];
}

TRACED void announce()
{
    __xray_customevent("it's\n\xc3\xa9", 7);
    sink = 3;
}

TRACED void work()
{
    with_argument(42);
    jump(3);
    sink = recurse(2);
    std::vector<std::vector<int>> rows{{1}};
    sink = first_of(rows, [](long rounds) { leaf(rounds); });
    announce();
    sink = 4;
}

TRACED void thrower()
{
    if (sink >= 0)
        throw 1;
}

TRACED void catcher()
{
    try {
        thrower();
    } catch (int) {
        sink = 5;
    }
}

TRACED void split()
{
    leaf(1);
    if (fork() == 0) {
        with_argument(7);
        exit(0);
    }
    wait(nullptr);
    leaf(2);
    sink = 6;
}

static void run_threads()
{
    std::vector<std::thread> threads;
    for (int i = 0; i < 3; i++)
        threads.emplace_back(work);
    for (std::thread &thread : threads)
        thread.join();
}

TRACED void play(const char *scene)
{
    for (int i = strcmp(scene, "long") == 0 ? 500 : 2; i; i--)
        work();
    if (strcmp(scene, "threads") == 0)
        run_threads();
    if (strcmp(scene, "throw") == 0)
        catcher();
    if (strcmp(scene, "fork") == 0)
        split();
    sink = 7;
}

int main(int argc, char **argv)
{
    if (argc > 3) {
        __xray_log_select_mode(argv[2]);
        __xray_log_init_mode(argv[2], argv[3]);
        __xray_patch();
    }
    play(argv[1]);
    if (argc > 3) {
        __xray_log_finalize();
        __xray_log_flushLog();
    }
    return 0;
}
