// Throws from a library, through the program and the library again, and catches in the program.
#include <cstdio>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>

int parse(const std::string &text);
int each(int count, const std::function<int(int)> &visit);

#ifdef LIBRARY
static int destroyed;

int parse(const std::string &text)
{
    if (text.back() == '7')
        throw std::domain_error("unlucky " + text);
    return std::stoi(text.back() == '3' ? "x" : text);
}

int each(int count, const std::function<int(int)> &visit)
{
    struct Guard {
        ~Guard()
        {
            destroyed++;
        }
    } guard;
    return visit(count) + destroyed;
}
#else
int main()
{
    std::map<std::string, long> outcomes;
    for (int i = 0; i < 200; i++) {
        try {
            outcomes["sum"] += each(i, [](int n) { return parse(std::to_string(n)) + 1; });
        } catch (const std::logic_error &error) {
            outcomes[error.what()]++;
        }
    }
    for (const auto &[what, count] : outcomes)
        printf("%s %ld\n", what.c_str(), count);
}
#endif
