// The tool's only C++, since the demangler has no interface for C.
#include "symbols/itanium.h"

#include <llvm/Demangle/Demangle.h>
#include <llvm/Demangle/ItaniumDemangle.h>

namespace
{

using llvm::itanium_demangle::Node;
using llvm::itanium_demangle::OutputBuffer;

// The demangler's stack grows with its input. Its output can grow exponentially, since a symbol may
// refer to its own parts.
constexpr size_t LONGEST_SYMBOL = 16 << 10;
constexpr size_t MOST_PARTS = 256 << 10;
constexpr size_t LONGEST_NAME = 256 << 10;

// Stops descending once the name is too long.
struct bounded_buffer final : OutputBuffer {
    size_t parts = 0;

    bool is_full() const
    {
        return parts > MOST_PARTS || getCurrentPosition() > LONGEST_NAME;
    }

    void printLeft(const Node &node) override
    {
        parts++;
        if (!is_full())
            OutputBuffer::printLeft(node);
    }

    void printRight(const Node &node) override
    {
        if (!is_full())
            OutputBuffer::printRight(node);
    }
};

} // namespace

char *itanium_demangle(const char *symbol)
{
    // Without the prefix, the demangler would take a C function named `i` for the type `int`.
    if (std::strncmp(symbol, "_Z", 2) != 0 || std::strlen(symbol) > LONGEST_SYMBOL)
        return nullptr;
    llvm::ItaniumPartialDemangler demangler;
    if (demangler.partialDemangle(symbol))
        return nullptr;
    bounded_buffer buffer;
    char *name = demangler.finishDemangle(static_cast<OutputBuffer *>(&buffer));
    if (!buffer.is_full())
        return name;
    std::free(name);
    return nullptr;
}
