// GCC's spellings of always, never and log-args, and functions that must be left alone.
__attribute__((fentry_name("__fluoro_always__"))) int always(int x)
{
    return x;
}

__attribute__((fentry_name("__fluoro_log_args__"))) int logged(int x)
{
    return x + 1;
}

__attribute__((no_instrument_function)) int never(int x)
{
    return x + 2;
}

__attribute__((naked)) void naked(void)
{
    __asm__("ret");
}

__attribute__((noinline)) int ordinary(int x)
{
    // Text that looks like a hook or a function, but is the user's.
    __asm__(".pushsection .rodata\n"
            "\t.type\tdecoy, @function\n"
            "decoy:\n"
            "\t.string \"1:\tcall\t__fentry__\"\n"
            "\t.popsection");
    return x + 3;
}

int main(void)
{
    naked();
    return always(0) + logged(0) + never(0) + ordinary(0) - 6;
}
