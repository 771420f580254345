// Calls the XRay API as its arguments say, and prints each answer. It builds against clang's
// headers and ours, and links against either runtime. Only the functions marked below have sleds.
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <functional>
#include <map>
#include <pthread.h>
#include <sched.h>
#include <string>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>
#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>

#ifdef __clang__
#define TRACED extern "C" __attribute__((noinline, xray_always_instrument))
#define WITH_ARGUMENT TRACED __attribute__((xray_log_args(1)))
#else
#define TRACED extern "C" __attribute__((noipa)) FLUORO_XRAY_ALWAYS
#define WITH_ARGUMENT extern "C" FLUORO_XRAY_LOG_ARGS
#endif

using std::string;
static thread_local volatile long sink;

TRACED void leaf()
{
    sink = 1;
}

WITH_ARGUMENT void with_argument(long value)
{
    sink = value;
}

TRACED void jumper()
{
    sink = 2;
    leaf();
}

TRACED void outer()
{
    leaf();
    with_argument(42);
    jumper();
    sink = 3;
}

TRACED void sleeper(long microseconds)
{
    leaf();
    usleep(microseconds);
    sink = 4;
}

TRACED void nest(long depth)
{
    depth > 1 ? nest(depth - 1) : with_argument(7);
    sink = 5;
}

TRACED void thrower(long depth)
{
    if (depth == 0)
        throw 1;
    thrower(depth - 1);
    sink = 6;
}

TRACED void catcher()
{
    try {
        thrower(2);
    } catch (int) {
        sink = 7;
    }
    sink = 7;
}

// Clang 14 crashes on a wider size. A narrow one takes an odd number of pushes, on which XRay's
// runtime crashes.
#if __clang_major__ == 14
using event_size = unsigned;
#else
using event_size = size_t;
#endif

// The calls keep clang 14's sleds out of a leaf function's red zone.
TRACED void custom(const char *text, event_size size)
{
    __xray_customevent(text, size);
    sink = getpid();
}

TRACED void typed(event_size type, const char *text, event_size size)
{
    __xray_typedevent(type, text, size);
    sink = getpid();
}

static void move_to(int cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    sched_setaffinity(0, sizeof set, &set);
}

TRACED void mover(int cpu)
{
    move_to(cpu);
    sink = 8;
}

static void repeat(long count, void (*function)())
{
    while (count-- > 0)
        function();
}

static void in_threads(long count, const std::function<void()> &body)
{
    std::vector<std::thread> threads;
    while (count-- > 0)
        threads.emplace_back(body);
    for (std::thread &thread : threads)
        thread.join();
}

// Starts a thread that does `first`, and returns once it has. The thread then does `rest` for ever.
static void leave_running(void (*first)(), void (*rest)())
{
    std::atomic<bool> ready{false};
    std::thread([&ready, first, rest] {
        first();
        for (ready = true;;)
            rest();
    }).detach();
    while (!ready)
        sched_yield();
}

static void on_call(int32_t id, XRayEntryType type)
{
    printf("call %d %d\n", id, type);
}

static void on_argument(int32_t id, XRayEntryType type, uint64_t value)
{
    printf("argument %d %d %lu\n", id, type, value);
}

static void on_custom(void *data, size_t size)
{
    printf("custom %.*s\n", (int)size, (const char *)data);
}

#if __clang_major__ == 14
static void on_typed(uint16_t type, const void *data, size_t size)
#else
static void on_typed(size_t type, const void *data, size_t size)
#endif
{
    printf("typed %d %.*s\n", (int)type, (int)size, (const char *)data);
}

static const XRayLogImpl own_mode = {
    [](size_t size, size_t max, void *options, size_t options_size) {
        printf("own init %zu %zu %s %zu\n", size, max, (const char *)options, options_size);
        return XRAY_LOG_INITIALIZING;
    },
    [] { return XRAY_LOG_FINALIZING; }, on_call, [] { return XRAY_LOG_FLUSHING; }};

static XRayBuffer own_iterator(XRayBuffer last)
{
    return last.Size == 0   ? XRayBuffer{"a", 1}
           : last.Size == 1 ? XRayBuffer{"bc", 2}
                            : XRayBuffer{};
}

static FILE *joined;

static long save_buffers()
{
    joined = fopen("joined", "w");
    long status = __xray_log_process_buffers([](const char *mode, XRayBuffer buffer) {
        printf("buffer %s %zu\n", mode, buffer.Size);
        fwrite(buffer.Data, 1, buffer.Size, joined);
    });
    fclose(joined);
    return status;
}

static const char *name_of(uintptr_t address)
{
    Dl_info found;
    return dladdr((void *)address, &found) && found.dli_sname ? found.dli_sname : "?";
}

static long id_of(const string &name)
{
    for (size_t id = 1; id <= __xray_max_function_id(); id++)
        if (name == name_of(__xray_function_address(id)))
            return id;
    return atol(name.c_str());
}

static long in_child(long calls)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        repeat(calls, leaf);
        exit(0);
    }
    int status;
    waitpid(child, &status, 0);
    return status;
}

static void reuse_descriptors()
{
    int own = open("own", O_WRONLY | O_CREAT, 0600);
    for (int fd = own + 1; fd < 1000; fd++)
        dup2(own, fd);
}

static long set_limit(decltype(RLIMIT_AS) resource, rlim_t value)
{
    rlimit limit = {value, value};
    return setrlimit(resource, &limit);
}

static long address_space()
{
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    sink = fscanf(file, "%ld", &pages);
    fclose(file);
    return pages * getpagesize();
}

static const long NO_ANSWER = -1000;
static string text;
static long number;
static void *library;

#define STEP(name, ...)                            \
    {                                              \
        name, []() -> long { return __VA_ARGS__; } \
    }
#define ACT(name, ...)        \
    {                         \
        name, []() -> long {  \
            __VA_ARGS__;      \
            return NO_ANSWER; \
        }                     \
    }

// clang-format off
static const std::map<string, long (*)()> steps = {
    STEP("patch", text.empty() ? __xray_patch() : __xray_patch_function(id_of(text))),
    STEP("unpatch", text.empty() ? __xray_unpatch() : __xray_unpatch_function(id_of(text))),
    STEP("max", __xray_max_function_id()),
    ACT("name", puts(name_of(__xray_function_address(number)))),
    ACT("names", for (size_t id = 1; id <= __xray_max_function_id(); id++)
                     printf("name %zu %s\n", id, name_of(__xray_function_address(id)))),
    ACT("xray_init", __xray_init()),
    STEP("handler", number ? __xray_set_handler(on_call) : __xray_remove_handler()),
    STEP("arg1", number ? __xray_set_handler_arg1(on_argument) : __xray_remove_handler_arg1()),
    STEP("on_custom", number ? __xray_set_customevent_handler(on_custom)
                             : __xray_remove_customevent_handler()),
    STEP("on_typed", number ? __xray_set_typedevent_handler(on_typed)
                            : __xray_remove_typedevent_handler()),
    STEP("event_type", __xray_register_event_type(&"x\0x\0x"[2 * number])),
#if !defined(__clang__) || __clang_major__ >= 22
    STEP("objects", __xray_num_objects()),
    STEP("patch_object", __xray_patch_object(number)),
    STEP("unpatch_object", __xray_unpatch_object(number)),
    STEP("patch_first_in", __xray_patch_function_in_object(1, number)),
    STEP("unpatch_first_in", __xray_unpatch_function_in_object(1, number)),
    STEP("max_in", __xray_max_function_id_in_object(number)),
    ACT("first_in", puts(name_of(__xray_function_address_in_object(1, number)))),
    ACT("pack", printf("%d %d %d\n", __xray_pack_id(number, number),
                       __xray_unpack_function_id(number), __xray_unpack_object_id(number))),
#endif
    STEP("register", __xray_log_register_mode(strdup(text.c_str()), own_mode)),
    STEP("register_incomplete", __xray_log_register_mode("incomplete", XRayLogImpl{})),
    STEP("select", __xray_log_select_mode(strdup(text.c_str()))),
    ACT("current", puts(__xray_log_get_current_mode() ? __xray_log_get_current_mode() : "none")),
    ACT("set_impl", __xray_set_log_impl(number ? own_mode : XRayLogImpl{})),
    ACT("remove_impl", __xray_remove_log_impl()),
    STEP("init", __xray_log_init_mode(__xray_log_get_current_mode(), text.c_str())),
    STEP("init_as", __xray_log_init_mode(text.c_str(), "")),
    STEP("init_null", __xray_log_init_mode(__xray_log_get_current_mode(), nullptr)),
    STEP("init_bin", __xray_log_init_mode_bin(__xray_log_get_current_mode(), text.c_str(), text.size())),
    STEP("init_raw", __xray_log_init(3, 4, text.empty() ? nullptr : &text[0], text.size())),
    STEP("finalize", __xray_log_finalize()),
    STEP("flush", __xray_log_flushLog()),
    STEP("buffers", save_buffers()),
    ACT("iterator", number ? __xray_log_set_buffer_iterator(own_iterator)
                           : __xray_log_remove_buffer_iterator()),

    ACT("leaf", repeat(number, leaf)),
    ACT("outer", repeat(number, outer)),
    ACT("argument", with_argument(number)),
    ACT("sleep", sleeper(number)),
    ACT("nest", nest(number)),
    ACT("throw", catcher()),
    ACT("custom", custom(text.data(), text.size())),
    ACT("typed", typed(9, text.data(), text.size())),
    ACT("cpu", move_to(number)),
    ACT("move", mover(number)),
    ACT("threads", in_threads(number, [] { repeat(500, outer); })),
    ACT("one_by_one", repeat(number, [] { in_threads(1, outer); })),
    ACT("idle", leave_running([] { repeat(10, outer); }, [] { pause(); })),
    ACT("busy", leave_running([] { sleeper(20000); }, leaf)),
    STEP("fork", in_child(number)),
    ACT("load", if (!(library = dlopen(text.c_str(), RTLD_NOW))) puts(dlerror())),
    ACT("plug", ((void (*)())dlsym(library, "plug"))()),
    STEP("unload", dlclose(library)),
    ACT("reuse_descriptors", reuse_descriptors()),
    STEP("chdir", chdir("/")),
    STEP("file_limit", set_limit(RLIMIT_FSIZE, number)),
    STEP("memory_left", set_limit(RLIMIT_AS, address_space() + number)),
    ACT("die", fflush(stdout); _exit(0)),
};
// clang-format on

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        const char *equals = strchrnul(argv[i], '=');
        string name(argv[i], equals - argv[i]);
        text = equals + !!*equals;
        number = atol(text.c_str());
        long answer = steps.at(name)();
        if (answer != NO_ANSWER)
            printf("%s %ld\n", name.c_str(), answer);
    }
}
