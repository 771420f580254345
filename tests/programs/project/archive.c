long from_archive(long x)
{
    return x + 1;
}
