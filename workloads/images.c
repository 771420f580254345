// Draws a picture, then scales it, and writes and reads it as PNG and JPEG (Debian: libstb-dev).
// Usage: images [ROUNDS]. What it prints depends on the argument alone.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_PERLIN_IMPLEMENTATION
#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>
#include <stb/stb_image_write.h>
#include <stb/stb_perlin.h>

enum { SIDE = 96, LARGE = 2 * SIDE, CHANNELS = 3, QUALITY = 85 };

struct file {
    unsigned char bytes[1 << 20];
    int size;
};

static void append(void *context, void *bytes, int size)
{
    struct file *file = context;
    memcpy(file->bytes + file->size, bytes, (size_t)size);
    file->size += size;
}

static uint64_t read_back(struct file *file, uint64_t digest)
{
    int width = 0, height = 0, channels;
    unsigned char *pixels =
        stbi_load_from_memory(file->bytes, file->size, &width, &height, &channels, CHANNELS);
    for (int i = 0; i < width * height * CHANNELS; i += 7)
        digest = digest * 31 + pixels[i];
    stbi_image_free(pixels);
    file->size = 0;
    return digest;
}

int main(int argc, char **argv)
{
    static unsigned char small[SIDE * SIDE * CHANNELS], large[LARGE * LARGE * CHANNELS];
    static struct file file;
    uint64_t digest = 0;
    for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; round--) {
        for (int i = 0; i < SIDE * SIDE * CHANNELS; i++) {
            int pixel = i / CHANNELS, column = pixel % SIDE, row = pixel / SIDE;
            float depth = (float)(round + i % CHANNELS) / 3;
            float noise = stb_perlin_noise3((float)column / 9, (float)row / 9, depth, 0, 0, 0);
            small[i] = (unsigned char)(128 + 100 * noise);
        }
        stbir_resize_uint8(small, SIDE, SIDE, 0, large, LARGE, LARGE, 0, CHANNELS);
        stbi_write_png_to_func(append, &file, SIDE, SIDE, CHANNELS, small, 0);
        digest = read_back(&file, digest);
        stbi_write_jpg_to_func(append, &file, LARGE, LARGE, CHANNELS, large, QUALITY);
        digest = read_back(&file, digest);
    }
    printf("digest %016llx\n", (unsigned long long)digest);
}
