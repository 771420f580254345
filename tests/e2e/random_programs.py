"""Writes seeded C++ programs that call, jump, throw, start threads and raise signals at random.

Each function is told its caller's place in a tree that the program keeps itself, and the program
prints that tree as it ends: the answer that a recording has to match.
"""

import random

FUNCTIONS = 24

PRELUDE = r"""
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <pthread.h>
#include <sys/time.h>

#ifdef __clang__
#define TRACED extern "C" __attribute__((noinline))
#define UNTRACED static __attribute__((noinline, xray_never_instrument))
#else
#define TRACED extern "C" __attribute__((noipa))
#define UNTRACED static __attribute__((noipa, no_instrument_function))
#endif

struct Node { Node *parent, *child, *sibling; const char *name; long calls; };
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
    for (long i = 0; i < used; i++)
        print_path(&nodes[i]), printf(" %ld\n", nodes[i].calls);
    printf("ticks %ld\n", ticks);
}
"""


def statement(rng):
    def call(escape="escape"):
        callee = rng.choice([f"f{rng.randrange(FUNCTIONS)}", "table[roll(FUNCTIONS)]"])
        return f"{callee}(here, fuel - 1, {escape});"

    choices = [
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


def generate(seed, walks=150):
    rng = random.Random(seed)
    names = [f"f{index}" for index in range(FUNCTIONS)]
    return "\n".join(
        [
            f"#define FUNCTIONS {FUNCTIONS}\n#define WALKS {walks}",
            PRELUDE,
            *(f"TRACED void {name}(Node *, int, Escape *);" for name in names),
            f"Function *volatile table[] = {{{', '.join(names)}}};",
            *(function(rng, index) for index in range(FUNCTIONS)),
            POSTLUDE,
        ]
    )


def expected_paths(output):
    """Calls by stack, from what such a program printed."""
    return {path: int(calls) for path, calls in (line.split() for line in output.splitlines())}
