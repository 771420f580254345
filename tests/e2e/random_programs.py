"""Writes seeded C++ programs that call, jump, throw, start threads and raise signals at random.

Each function is told its caller's place in a tree that the program keeps itself, and the program
prints that tree as it ends: the answer that a recording has to match. For the functions that begin
with a loop or sleep by a jump to libc, it also prints the least and the most time that they took.
"""

import itertools
import math
import random

FUNCTIONS = 24
LEAVES = 3  # of each kind

PRELUDE = r"""
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <pthread.h>
#include <sys/time.h>
#include <unistd.h>

#ifdef __clang__
#define TRACED extern "C" __attribute__((noinline))
#define UNTRACED static __attribute__((noinline, xray_never_instrument))
#else
#define TRACED extern "C" __attribute__((noipa))
#define UNTRACED static __attribute__((noipa, no_instrument_function))
#endif

struct Node { Node *parent, *child, *sibling; const char *name; long calls, least, most; };
struct Escape { sigjmp_buf *landing; };  // with no landing, by an exception

static Node nodes[1 << 20], top;
static long used, ticks;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread unsigned long state;
static __thread Node *volatile raiser;
static __thread Escape *volatile way_out;
static __thread volatile int sink;

UNTRACED unsigned roll(unsigned sides)
{
    state = state * 6364136223846793005UL + 1442695040888963407UL;
    return (state >> 33) % sides;
}

UNTRACED Node *enter(Node *parent, const char *name)
{
    pthread_mutex_lock(&lock);
    Node *node = parent->child;
    while (node && node->name != name)
        node = node->sibling;
    if (!node) {
        node = &nodes[used++];
        *node = Node{parent, nullptr, parent->child, name, 0};
        parent->child = node;
    }
    node->calls++;
    pthread_mutex_unlock(&lock);
    return node;
}

UNTRACED void leave(Escape *escape)
{
    if (escape->landing)
        siglongjmp(*escape->landing, 1);
    throw 1;
}

UNTRACED void print_path(const Node *node)
{
    if (node->parent != &top)
        print_path(node->parent), putchar(';');
    fputs(node->name, stdout);
}

UNTRACED long now()
{
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

TRACED void woke() { sink = 1; }

// A call that jumped to libc is known to have ended only by the thread's next traced call.
UNTRACED void sleep_in(int (*function)(unsigned), Node *here, const char *name)
{
    Node *node = enter(here, name);
    enter(here, "woke");
    long length = 100 + roll(400), start = now();
    bool whole = function(length) == 0;
    woke();
    __atomic_fetch_add(&node->most, now() - start, __ATOMIC_RELAXED);
    __atomic_fetch_add(&node->least, whole ? length * 1000 : 0, __ATOMIC_RELAXED);
}

UNTRACED void loop_in(void (*function)(volatile int *), Node *here, const char *name)
{
    Node *node = enter(here, name);
    volatile int turns = 2 + roll(200);
    long start = now();
    function(&turns);
    __atomic_fetch_add(&node->most, now() - start, __ATOMIC_RELAXED);
}

typedef void Function(Node *, int, Escape *);
extern Function *volatile table[];
TRACED void *thread_main(void *seed);

UNTRACED void through_untraced(Node *here, int fuel, Escape *escape)
{
    table[roll(FUNCTIONS)](here, fuel, escape);
    sink = fuel;
}

UNTRACED void in_thread()
{
    pthread_t thread;
    pthread_create(&thread, nullptr, thread_main, (void *)(long)roll(1 << 30));
    pthread_join(thread, nullptr);
}

UNTRACED void by_signal(Node *here, Escape *escape, int number)
{
    raiser = here;
    way_out = escape && escape->landing ? escape : nullptr;
    raise(number);
}
"""

POSTLUDE = r"""
TRACED void on_signal(int)
{
    table[roll(FUNCTIONS)](enter(raiser, __func__), 2, way_out);
    sink = 1;
}

TRACED void tick_work() { __atomic_fetch_add(&ticks, 1, __ATOMIC_RELAXED); }
TRACED void on_tick(int) { tick_work(); sink = 1; }

UNTRACED void walk(Node *here, unsigned long seed, int walks, int fuel)
{
    char alternate[1 << 17];
    stack_t stack = {alternate, 0, sizeof alternate};
    sigaltstack(&stack, nullptr);
    state = seed;
    for (int i = 0; i < walks; i++)
        table[roll(FUNCTIONS)](here, fuel, nullptr);
    stack.ss_flags = SS_DISABLE;
    sigaltstack(&stack, nullptr);
}

TRACED void *thread_main(void *seed)
{
    Node *here = enter(&top, __func__);
    bool first = (long)seed < 0;
    walk(here, (long)seed, first ? WALKS : 1, first ? 7 : 2);
    sink = 1;
    return nullptr;
}

int main(int count, char **)
{
    struct sigaction action = {};
    action.sa_handler = on_signal;
    action.sa_flags = SA_NODEFER;
    sigaction(SIGUSR1, &action, nullptr);
    action.sa_flags |= SA_ONSTACK;
    sigaction(SIGUSR2, &action, nullptr);
    signal(SIGALRM, on_tick);
    itimerval fast = {{0, 150}, {0, 150}}, off = {};
    setitimer(ITIMER_REAL, count > 1 ? &fast : &off, nullptr);

    pthread_t threads[2];
    for (long i = 0; i < 2; i++)
        pthread_create(&threads[i], nullptr, thread_main, (void *)(-1 - i));
    walk(enter(&top, __func__), 1, WALKS, 7);
    for (pthread_t thread : threads)
        pthread_join(thread, nullptr);
    setitimer(ITIMER_REAL, &off, nullptr);
    for (Node *node = nodes; node < nodes + used; node++)
        print_path(node), printf(" %ld %ld %ld\n", node->calls, node->least, node->most);
    printf("ticks %ld 0 0\n", ticks);
}
"""


def statement(rng):
    def call(escape="escape"):
        callee = rng.choice([f"f{rng.randrange(FUNCTIONS)}", "table[roll(FUNCTIONS)]"])
        return f"{callee}(here, fuel - 1, {escape});"

    loop, nap = f"loop{rng.randrange(LEAVES)}", f"nap{rng.randrange(LEAVES)}"
    choices = [
        (1, f'loop_in({loop}, here, "{loop}");'),
        (1.5, f'if (!roll(8)) sleep_in({nap}, here, "{nap}");'),
        (5, call()),
        (1, "through_untraced(here, fuel - 1, escape);"),
        (2, "if (escape && !roll(3)) leave(escape);"),
        (1, f"{{ Escape inner = {{}}; try {{ {call('&inner')} }} catch (int) {{ {call()} }} }}"),
        (
            1,
            "{ sigjmp_buf landing; Escape inner = {&landing}; "
            f"if (!sigsetjmp(landing, 1)) {call('&inner')} else {call()} }}",
        ),
        (1, f"if (fuel > 2 && !roll(4)) by_signal(here, escape, SIGUSR{rng.choice('12')});"),
        (0.3, "if (fuel > 2 && !roll(40)) in_thread();"),
    ]
    return rng.choices([text for _, text in choices], [weight for weight, _ in choices])[0]


def function(rng, index):
    lines = ["Node *here = enter(parent, __func__);", "if (fuel <= 0) return;"]
    room = rng.choice([0, 0, 0, 40, 900, 6000])
    if room:
        lines.append(f"volatile char room[{room}]; room[roll({room})] = 1;")
    lines += [statement(rng) for _ in range(rng.randrange(4))]
    # Where the frame allows it, the compiler makes a jump of these; to itself, it would be a loop.
    other = (index + rng.randrange(1, FUNCTIONS)) % FUNCTIONS
    lines.append(
        rng.choice(
            [
                "sink = 1;",
                f"f{other}(here, fuel - 1, escape);",
                "if (roll(2)) table[roll(FUNCTIONS)](here, fuel - 1, escape);",
                "srand(fuel);",
            ]
        )
    )
    body = "\n    ".join(lines)
    return f"TRACED void f{index}(Node *parent, int fuel, Escape *escape)\n{{\n    {body}\n}}\n"


def leaves(rng, index):
    loop = rng.choice(
        [
            "while (--*turns > 0) {}",
            "do sink = *turns; while (--*turns > 0);",
            "again: if (--*turns > 0) goto again;",
        ]
    )
    nap = rng.choice(["", "sink = 1;", "if (!length) return 0;"])
    return (
        f"TRACED void loop{index}(volatile int *turns) {{ {loop} }}\n"
        f"TRACED int nap{index}(unsigned length) {{ {nap} return usleep(length); }}\n"
    )


def generate(seed, walks=150):
    rng = random.Random(seed)
    names = [f"f{index}" for index in range(FUNCTIONS)]
    return "\n".join(
        [
            f"#define FUNCTIONS {FUNCTIONS}\n#define WALKS {walks}",
            PRELUDE,
            *(f"TRACED void {name}(Node *, int, Escape *);" for name in names),
            f"Function *volatile table[] = {{{', '.join(names)}}};",
            *(leaves(rng, index) for index in range(LEAVES)),
            *(function(rng, index) for index in range(FUNCTIONS)),
            POSTLUDE,
        ]
    )


def expected_paths(output):
    """Calls by stack, from what such a program printed."""
    return {path: int(calls) for path, calls, _, _ in map(str.split, output.splitlines())}


def expected_times(output):
    """The least and the most nanoseconds by stack. A stack lasts at least as long as its sleeps."""
    rows = [line.split() for line in output.splitlines()[:-1]]
    times = {path: [0, int(most) or math.inf] for path, _, _, most in rows}
    for path, _, least, _ in rows:
        for caller in itertools.accumulate(path.split(";"), lambda above, name: f"{above};{name}"):
            times[caller][0] += int(least)
    return times
