extern "C" long from_library(long x)
{
    return x * 2;
}
