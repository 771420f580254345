// Templates and a coroutine, whose symbols older demanglers cannot read.
#include <concepts>
#include <coroutine>
#include <type_traits>

#define NOINLINE __attribute__((noinline))
static volatile int sum, one = 1;

struct task {
    struct promise_type {
        task get_return_object()
        {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }
        std::suspend_always initial_suspend()
        {
            return {};
        }
        std::suspend_always final_suspend() noexcept
        {
            return {};
        }
        void return_void()
        {
        }
        void unhandled_exception()
        {
        }
    };
    std::coroutine_handle<promise_type> handle;
};

namespace app
{
template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0> NOINLINE void by_enable_if(T x)
{
    sum = x;
}

template <std::integral T> NOINLINE void by_concept(T x)
{
    sum = 2 * x;
}

template <class T>
requires std::is_integral_v<T> NOINLINE void by_requires(T x)
{
    sum = 3 * x;
}

template <auto N> NOINLINE void by_auto()
{
    sum = N;
}

NOINLINE task serve(int turns)
{
    for (int i = 0; i < turns; i++)
        co_await std::suspend_always{};
}
} // namespace app

int main()
{
    app::by_enable_if<int>(one);
    app::by_concept<int>(one);
    app::by_requires<int>(one);
    app::by_auto<5>();
    task server = app::serve(10);
    while (!server.handle.done())
        server.handle.resume();
    server.handle.destroy();
}
