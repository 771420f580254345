// Calls functions with the kinds of value that --capture reads.
#include <cmath>
#include <cstdio>
#include <cstring>
#include <string>
#include <string_view>
#include <sys/mman.h>

#define TRACED __attribute__((noinline))
#define USE(value) __asm__ volatile("" : : "g"(&(value)) : "memory")

enum class Method : short { GET = -1, PUT = 7 };

struct Point {
    int x;
    double y;
};

struct Word {
    int size;
    void *bytes;
};

struct Base {
    long serial;
};

struct Request : Base {
    const char *key;
    Method method;
    int low : 3;
    unsigned high : 9;
    char tag[4];
    Word **words;
    short grid[2][3];
    std::string owner;
    Request *next;
};

struct Owner {
    int held;
    TRACED ~Owner()
    {
        USE(held);
    }
};

struct Table {
    int rows;
    TRACED std::string find(int row, const std::string &key) const
    {
        return key + std::to_string(row + rows);
    }
};

TRACED int handle(Request *request)
{
    USE(request);
    return -2;
}

TRACED size_t strings(std::string copy, std::string_view view, const char *plain)
{
    USE(plain);
    return copy.size() + view.size() + (size_t)view[0];
}

TRACED Point shift(Owner owner, Point point, bool flag, float factor)
{
    return {point.x + owner.held + flag, point.y * factor};
}

TRACED void text(const char *bytes)
{
    USE(bytes);
}

TRACED double step(int number, const char *name, double weight)
{
    USE(number);
    USE(name);
    return weight;
}

// Every call passes the same `mode`, so an optimiser removes it, and `kept` moves.
static TRACED int local(int mode, int kept)
{
    USE(kept);
    return kept * mode;
}

static void texts()
{
    char *page =
        (char *)mmap(nullptr, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(page + 4096, 4096);
    memset(page, 'x', 4096);
    text((const char *)8);
    text(nullptr);
    text(page + 4090); // runs into the hole
    page[4095] = '\0';
    text(page + 4092); // ends just before it
    text(page);
    text(page + 4095 - 128);
    text("\x1b[2J\"<b>\xff\n");
}

int main(int count, char **)
{
    Word word = {3, (void *)"SET"}, *words[] = {nullptr, &word};
    Request request = {{41},
                       "user:70",
                       Method::GET,
                       -2,
                       300,
                       {'a', 'b', 'c', 'd'},
                       words,
                       {{1, 2, 3}, {4, 5, 6}},
                       "a string too long to lie inside",
                       nullptr};
    int (*volatile handler)(Request *) = handle;
    auto *volatile with_strings = strings;
    auto *volatile shifter = shift;
    auto *volatile stepper = step;
    auto volatile finder = &Table::find;
    Table table = {100};
    handler(&request);
    with_strings("short", std::string_view("a view", 3), "plain");
    shifter(Owner{5}, {-1, 0.1}, true, 1.5F);
    (table.*finder)(7, "row");
    texts();
    for (int i = 0; i < 100; i++)
        stepper(i - 2, i == 50 ? "odd one" : "odd", i == 70 ? NAN : i / 4.0);
    printf("%d\n", local(3, count + 10) + local(3, count + 20));
}
