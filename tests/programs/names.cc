// Functions whose names and source lines are hard to get right. Tests find each by its comment.
#define KEPT __attribute__((noinline))

volatile int sink;

namespace
{
KEPT int hidden(int n) // anonymous
{
    return sink = n + 1;
}
} // namespace

struct Grid {
    KEPT Grid();
    KEPT int operator[](int n) // operator
    {
        return sink = n + 2;
    }
};

KEPT Grid::Grid() // constructor
{
    sink = 3;
}

template <typename T> KEPT T twice(T n) // template
{
    sink = 4;
    return n + n;
}

extern "C" KEPT int real(int n) // aliased
{
    return sink = n + 5;
}
extern "C" int nickname(int n) __attribute__((weak, alias("real")));

int main(int count, char **)
{
    auto lambda = [](int n) KEPT { return sink = n + 6; }; // lambda
    Grid grid;
    return hidden(count) + grid[count] + twice(count) + real(count) + lambda(count) == 0;
}
