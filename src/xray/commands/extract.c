// `fluoro xray extract`: a binary's instrumentation map as YAML.
#include <inttypes.h>
#include <string.h>

#include "xray/commands/input.h"
#include "xray/commands/yaml_scalar.h"

enum { SLED_KINDS = XRAY_TYPED_EVENT + 1 };

static void write_sled(FILE *out, const struct binary_sled *sled, const char *name)
{
    fprintf(out,
            "- { id: %d, address: 0x%" PRIX64 ", function: 0x%" PRIX64
            ", kind: %s, always-instrument: %s, function-name: ",
            (int32_t)sled->id, sled->address, sled->function, xray_sled_names[sled->kind],
            sled->always_instrument ? "true" : "false");
    xray_yaml_write(out, name, strlen(name));
    if (sled->version)
        fprintf(out, ", version: %u", sled->version);
    fputs(" }\n", out);
}

static bool run(const struct xray_settings *settings, struct xray_input *input, FILE *out,
                struct error *err)
{
    const char *path = settings->operands.items[0];
    if (!xray_input_open_map(input, settings, &(struct xray_input_settings){.map = path}, err))
        return false;
    size_t count = input->map.count ? input->map.items->sled_count : 0;
    if (count == 0)
        return error_set(err, ERR_DATA, "Failed to find XRay instrumentation map in '%s'", path);
    const struct binary_sled *sleds = input->map.items->sleds;
    for (size_t i = 0; i < count; i++)
        if (sleds[i].kind >= SLED_KINDS)
            return error_set(err, ERR_DATA, "%s has a sled of unknown kind %u, in function %u",
                             path, sleds[i].kind, sleds[i].id);

    fputs("---\n", out);
    for (size_t i = 0; i < count; i++)
        write_sled(out, &sleds[i],
                   settings->symbolize ? xray_name(input, (int32_t)sleds[i].id) : "");
    fputs("...\n", out);
    return true;
}

static const struct option options[] = {
    XRAY_OUTPUT_ROW,
    XRAY_FLAG("symbolize", 's', symbolize, "add each function's name"),
    XRAY_DEMANGLE_ROWS,
    {0},
};

const struct xray_subcommand xray_extract_subcommand = {
    .command =
        {
            .name = "xray extract",
            .summary = "print a binary's instrumentation map as YAML",
            .usage = "[OPTIONS] BINARY",
            .description =
                "Prints a line for each sled of a program, library or object file. With "
                "-s, the result names functions for -m and --exe in place of the program.",
            .examples = "fluoro xray extract -s ./app -o app.map.yaml",
            .options = options,
        },
    .operand_count = 1,
    .run = run,
};
