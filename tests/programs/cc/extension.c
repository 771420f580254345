// A Python extension: extension.squares(n) sums the squares below n.
#include <Python.h>

__attribute__((noinline)) static long square(volatile long x)
{
    return x * x;
}

static PyObject *squares(PyObject *module, PyObject *count)
{
    (void)module;
    long sum = 0;
    for (long i = 0; i < PyLong_AsLong(count); i++)
        sum += square(i);
    return PyLong_FromLong(sum);
}

static PyMethodDef methods[] = {{"squares", squares, METH_O, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "extension", NULL, -1, methods};

PyMODINIT_FUNC PyInit_extension(void)
{
    return PyModule_Create(&definition);
}
