#include "xray/commands/dot.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

const char *const dot_stat_choices[] = {"none", "count", "min", "med", "90p",
                                        "99p",  "max",   "sum", NULL};

bool dot_build_graph(struct xray_graph *graph, struct xray_input *input,
                     const struct xray_settings *settings, struct error *err)
{
    const int choices[] = {settings->edge_label, settings->vertex_label, settings->edge_color,
                           settings->vertex_color};
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if (choices[i] && !xray_input_need_stat(input, choices[i] - 1, err))
            return false;
    struct xray_walk walk = xray_input_walk(input);
    return xray_graph_build(graph, &walk, err);
}

void dot_write_name(FILE *out, const char *name, size_t most, bool in_record)
{
    SCOPED(free_pointer) char *escaped = text_escape(name);
    int length = xray_cut(escaped, most);
    for (const char *c = escaped; c < escaped + length; c++) {
        if (*c == '&') {
            fputs("&amp;", out);
        } else if (*c == '<' || *c == '>') {
            fputs(*c == '<' ? "&lt;" : "&gt;", out);
        } else {
            if (strchr(in_record ? "\"\\{}|" : "\"\\", *c))
                fputc('\\', out);
            fputc(*c, out);
        }
    }
    if (escaped[length])
        fputs("...", out);
}

struct hsv {
    double hue, saturation, value; // the hue in degrees
};

static struct hsv to_hsv(uint32_t color)
{
    double rgb[3] = {(color >> 16) / 255.0, (color >> 8 & 0xff) / 255.0, (color & 0xff) / 255.0};
    int top = 0;
    for (int i = 1; i < 3; i++)
        top = rgb[i] > rgb[top] ? i : top;
    double chroma = rgb[top] - fmin(rgb[0], fmin(rgb[1], rgb[2]));
    if (chroma == 0)
        return (struct hsv){0, 0, rgb[top]};
    double sixths = (rgb[(top + 1) % 3] - rgb[(top + 2) % 3]) / chroma + 2.0 * top;
    return (struct hsv){60 * (sixths < 0 ? sixths + 6 : sixths), chroma / rgb[top], rgb[top]};
}

static struct dot_color from_hsv(struct hsv color)
{
    // For each sixth of the circle, which of the levels red, green and blue have.
    static const uint8_t levels_by_sixth[6][3] = {{0, 1, 2}, {1, 0, 2}, {2, 0, 1},
                                                  {2, 1, 0}, {1, 2, 0}, {0, 2, 1}};
    double sixths = fmod(color.hue + 360, 360) / 60;
    double chroma = color.value * color.saturation;
    double lowest = color.value - chroma;
    double levels[3] = {chroma + lowest, chroma * (1 - fabs(fmod(sixths, 2) - 1)) + lowest, lowest};
    uint8_t rgb[3];
    for (int i = 0; i < 3; i++)
        rgb[i] = (uint8_t)floor(255 * levels[levels_by_sixth[(int)sixths % 6][i]] + 0.5);
    struct dot_color result;
    snprintf(result.text, sizeof result.text, "#%02X%02X%02X", rgb[0], rgb[1], rgb[2]);
    return result;
}

// The colour at `offset` along a scale that is `width` long.
static struct dot_color blend(const uint32_t *scale, size_t count, double offset, double width)
{
    offset = isnan(offset) ? 0 : fmin(fmax(offset, 0), width);
    double step = width / (double)(count - 1);
    size_t section = (size_t)(offset / step);
    double part = (offset - (double)section * step) / step;
    struct hsv from = to_hsv(scale[section]);
    struct hsv to = to_hsv(scale[MIN(section + 1, count - 1)]);
    double turn = to.hue - from.hue;
    if (fabs(turn) > 180)
        turn -= copysign(360, turn);
    return from_hsv((struct hsv){from.hue + part * turn,
                                 from.saturation + part * (to.saturation - from.saturation),
                                 from.value + part * (to.value - from.value)});
}

// The scales are ColorBrewer's OrRd and PiYG, by Cynthia Brewer.
struct dot_color dot_heat(double fraction)
{
    static const uint32_t scale[] = {0xfff7ec, 0xfee8c8, 0xfdd49e, 0xfdbb84, 0xfc8d59,
                                     0xef6548, 0xd7301f, 0xb30000, 0x7f0000};
    return blend(scale, COUNT_OF(scale), fraction, 1);
}

struct dot_color dot_divergence(double change)
{
    static const uint32_t scale[] = {0x8e0152, 0xc51b7d, 0xde77ae, 0xf1b6da, 0xfde0ef, 0xf7f7f7,
                                     0xe6f5d0, 0xb8e186, 0x7fbc41, 0x4d9221, 0x276419};
    return blend(scale, COUNT_OF(scale), change + 1, 2);
}
