// Threads that build, print, parse and patch JSON (Debian: nlohmann-json3-dev). Every tenth text is
// cut short, so exceptions unwind through the parser.
// Usage: json [ROUNDS [THREADS]]. What it prints depends on the arguments alone.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include <nlohmann/json.hpp>

using nlohmann::json;

constexpr int orders_per_round = 100;

struct Tally {
    std::uint64_t digest = 0;
    long rejected = 0;
};

[[gnu::noinline]] json make_order(int number)
{
    json order = {{"id", number}, {"customer", "customer \"" + std::to_string(number % 97) + '"'}};
    for (int line = 0; line <= number % 8; line++)
        order["lines"].push_back({{"item", line}, {"price", line * 1.25}, {"gift", line % 3 == 0}});
    return order;
}

[[gnu::noinline]] void handle_order(int number, Tally &tally)
{
    std::string text = make_order(number).dump();
    if (number % 10 == 9)
        text.resize(text.size() / 2);
    try {
        json order = json::parse(text);
        order.merge_patch({{"paid", true}, {"customer", nullptr}});
        for (char c : order.dump(2))
            tally.digest = tally.digest * 31 + static_cast<unsigned char>(c);
    } catch (const json::parse_error &) {
        tally.rejected++;
    }
}

int main(int argc, char **argv)
{
    int orders = orders_per_round * (argc > 1 ? std::atoi(argv[1]) : 1);
    std::vector<Tally> tallies(argc > 2 ? std::atoi(argv[2]) : 2);
    std::vector<std::thread> threads;
    for (Tally &tally : tallies) {
        threads.emplace_back([&tally, orders, first = orders * static_cast<int>(threads.size())] {
            for (int i = 0; i < orders; i++)
                handle_order(first + i, tally);
        });
    }
    for (std::thread &thread : threads)
        thread.join();
    for (const Tally &tally : tallies)
        std::printf("digest %016llx, %ld rejected\n", static_cast<unsigned long long>(tally.digest),
                    tally.rejected);
}
