// Parses a configuration, changes it, and prints it as TOML and JSON (Debian: libtomlplusplus-dev).
// Usage: toml [ROUNDS]. What it prints depends on the argument alone.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>

#include <toml++/toml.h>

constexpr int servers = 100;

static std::string make_text()
{
    std::ostringstream text;
    for (int i = 0; i < servers; i++)
        text << "[servers.node" << i << "] # rack " << i % 7 << "\nname = \"node \\\"" << i
             << "\\\"\"\nports = [" << 8000 + i << ", " << 9000 + i << "]\nweight = " << i
             << ".25\nsince = 2020-01-" << 10 + i % 18 << "T07:32:00Z\nlimits = { memory = 0x"
             << 100 + i << ", shared = true }\n";
    return text.str();
}

int main(int argc, char **argv)
{
    const std::string text = make_text();
    std::uint64_t digest = 0;
    for (int round = argc > 1 ? std::atoi(argv[1]) : 1; round > 0; round--) {
        toml::table config = toml::parse(text);
        for (auto &&[name, server] : *config["servers"].as_table())
            server.as_table()->insert_or_assign("round", round);
        std::ostringstream out;
        out << config << toml::json_formatter{config};
        for (char c : out.str())
            digest = digest * 31 + static_cast<unsigned char>(c);
    }
    std::printf("digest %016llx\n", static_cast<unsigned long long>(digest));
}
