#include "base/pool.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum { BLOCK_SIZE = 32 << 10 };

struct pool_block {
    struct pool_block *next;
    char bytes[];
};

static char *add_block(struct pool *pool, size_t size)
{
    struct pool_block *block = xmalloc(sizeof *block + size);
    block->next = pool->blocks;
    pool->blocks = block;
    return block->bytes;
}

static char *take(struct pool *pool, size_t size)
{
    if (size > BLOCK_SIZE / 4)
        return add_block(pool, size);
    if (size > pool->left) {
        pool->next = add_block(pool, BLOCK_SIZE);
        pool->left = BLOCK_SIZE;
    }
    pool->next += size;
    pool->left -= size;
    return pool->next - size;
}

char *pool_text(struct pool *pool, const char *text, size_t size)
{
    char *copy = take(pool, size + 1);
    if (size)
        memcpy(copy, text, size);
    copy[size] = '\0';
    return copy;
}

char *pool_string(struct pool *pool, const char *text)
{
    return text ? pool_text(pool, text, strlen(text)) : NULL;
}

void pool_free(struct pool *pool)
{
    while (pool->blocks) {
        struct pool_block *block = pool->blocks;
        pool->blocks = block->next;
        free(block);
    }
    *pool = (struct pool){0};
}
