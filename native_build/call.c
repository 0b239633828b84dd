/* The extension module dualsvm._runtime._native: the door from Python to the compiled functions.
 *
 * It checks a call's arguments, packs them into 64-bit words, and runs the machine code without
 * the GIL. dualsvm/_runtime/native.py makes the checks from a function's annotations.
 */
#include "python_abi.h"

/* The library for Windows is built without a C library's headers or start-up code. */
size_t strlen(const char *text);
int strcmp(const char *a, const char *b);

#ifdef _WIN32
int DllMainCRTStartup(void *library, unsigned reason, void *reserved)
{
    return 1;
}
#endif

typedef union {
    int64_t integer;
    double real;
    void *address;
} Word;

/* A compiled function returns 0, unless its Python source would have raised an exception. */
typedef int Code(const Word *arguments, Word *results);

#include "entries.h"

#define MOST_WORDS 1024
#define MOST_RESULTS 64

/* The items of the tuple that describes one signature of a function. */
enum { ADDRESS, CHECKS, EXPECTED, MESSAGES, RESULT_KINDS };

typedef struct {
    int64_t kind;
    int64_t count; /* an array's dimensions, or a tuple's items */
    int64_t is_written;
} Check;

typedef struct {
    const Check *checks;
    PyObject *expected; /* for each check, a dtype or a tuple's class */
    Py_ssize_t current; /* the check in progress */
    int n_words;
    Word words[MOST_WORDS];
} Packing;

static PyObject *array_class, *record_class, *numpy_bool_class;

static int is_instance(PyObject *value, PyObject *class)
{
    return value->type == class || PyType_IsSubtype(value->type, class);
}

static int has_flags(int flags, int needed)
{
    return (flags & needed) == needed;
}

static int pack_array(Packing *packing, PyObject *value, const Check *check, PyObject *dtype)
{
    const NumpyArray *array = (const NumpyArray *)value;
    int needed = NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_ALIGNED;
    if (check->is_written)
        needed |= NPY_ARRAY_WRITEABLE;
    if (!is_instance(value, array_class) || array->ndim != check->count)
        return 0;
    if (!has_flags(array->flags, needed) || PyObject_RichCompareBool(array->dtype, dtype, Py_EQ) != 1)
        return 0;
    packing->words[packing->n_words++].address = array->data;
    for (int axis = 0; axis < array->ndim; axis++)
        packing->words[packing->n_words++].integer = array->shape[axis];
    return 1;
}

static int pack_record(Packing *packing, PyObject *value, PyObject *dtype)
{
    const NumpyRecord *record = (const NumpyRecord *)value;
    if (!is_instance(value, record_class) || !has_flags(record->flags, NPY_ARRAY_WRITEABLE))
        return 0;
    if (PyObject_RichCompareBool(record->dtype, dtype, Py_EQ) != 1)
        return 0;
    packing->words[packing->n_words++].address = record->data;
    return 1;
}

static int pack_scalar(Packing *packing, PyObject *value, int64_t kind)
{
    Word *word = &packing->words[packing->n_words++];
    if (kind == 'b') {
        if (value->type != &PyBool_Type && value->type != numpy_bool_class)
            return 0;
        word->integer = PyObject_IsTrue(value);
    } else if (kind == 'i') {
        word->integer = PyLong_AsLongLong(value);
    } else {
        word->real = PyFloat_AsDouble(value);
    }
    return !PyErr_Occurred();
}

/* Pack the value that the next check describes. Return 0 if it fails that check. */
static int pack(Packing *packing, PyObject *value)
{
    const Check *check = &packing->checks[++packing->current];
    PyObject *expected = PyTuple_GetItem(packing->expected, packing->current);
    if (packing->n_words + 1 + check->count > MOST_WORDS)
        return 0;

    switch (check->kind) {
    case 'a':
        return pack_array(packing, value, check, expected);
    case 'r':
        return pack_record(packing, value, expected);
    case 't':
        if (!is_instance(value, expected) || PyTuple_Size(value) != check->count)
            return 0;
        for (Py_ssize_t item = 0; item < check->count; item++)
            if (!pack(packing, PyTuple_GetItem(value, item)))
                return 0;
        return 1;
    default:
        return pack_scalar(packing, value, check->kind);
    }
}

static int pack_arguments(Packing *packing, PyObject *variant, PyObject *const *values, Py_ssize_t count)
{
    packing->checks = (const Check *)PyBytes_AsString(PyTuple_GetItem(variant, CHECKS));
    packing->expected = PyTuple_GetItem(variant, EXPECTED);
    packing->current = 0;
    packing->n_words = 0;

    /* The first check is that of the number of arguments. */
    if (count != packing->checks[0].count)
        return 0;
    for (Py_ssize_t index = 0; index < count; index++)
        if (!pack(packing, values[index]))
            return 0;
    return 1;
}

static PyObject *unpack_scalar(char kind, Word word)
{
    if (kind == 'b')
        return PyBool_FromLong(word.integer != 0);
    return kind == 'i' ? PyLong_FromLongLong(word.integer) : PyFloat_FromDouble(word.real);
}

static PyObject *unpack_results(const char *kinds, const Word *results)
{
    Py_ssize_t count = strlen(kinds);
    if (count == 0)
        return Py_BuildValue("");
    if (count == 1)
        return unpack_scalar(kinds[0], results[0]);

    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t index = 0; tuple && index < count; index++) {
        PyObject *item = unpack_scalar(kinds[index], results[index]);
        if (!item) {
            Py_DecRef(tuple);
            return NULL;
        }
        PyTuple_SetItem(tuple, index, item);
    }
    return tuple;
}

static PyObject *run(PyObject *variant, const Word *arguments)
{
    Code *code = (Code *)PyLong_AsVoidPtr(PyTuple_GetItem(variant, ADDRESS));
    const char *kinds = PyBytes_AsString(PyTuple_GetItem(variant, RESULT_KINDS));
    Word results[MOST_RESULTS];
    if (strlen(kinds) > MOST_RESULTS) {
        PyErr_SetString(PyExc_TypeError, "A compiled function returns too many values.");
        return NULL;
    }

    void *thread = PyEval_SaveThread();
    int has_failed = code(arguments, results);
    PyEval_RestoreThread(thread);

    if (has_failed) {
        PyErr_SetString(PyExc_RuntimeError, "A compiled function of dualsvm raised an exception.");
        return NULL;
    }
    return unpack_results(kinds, results);
}

/* call(variants, *arguments) runs the first variant whose checks the arguments pass. If there is
 * none, it raises the complaint of the one that came furthest. */
static PyObject *call(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    PyObject *variants = arguments[0];
    PyObject *complaint = NULL;
    Py_ssize_t furthest = -1;
    Packing packing;

    for (Py_ssize_t index = 0; index < PyTuple_Size(variants); index++) {
        PyObject *variant = PyTuple_GetItem(variants, index);
        if (pack_arguments(&packing, variant, arguments + 1, count - 1))
            return run(variant, packing.words);
        PyErr_Clear();
        if (packing.current >= furthest) {
            furthest = packing.current;
            complaint = PyTuple_GetItem(PyTuple_GetItem(variant, MESSAGES), furthest);
        }
    }
    PyErr_SetObject(PyExc_TypeError, complaint);
    return NULL;
}

#ifdef __x86_64__
#include <cpuid.h>

/* These are the features of the levels x86-64-v3 and x86-64-v4, which the code is compiled for. */
static int processor_level(void)
{
    unsigned a, b, c, d;
    const unsigned basic = bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_MOVBE
                           | bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_flags(c, basic))
        return 0;
    if (!__get_cpuid(0x80000001, &a, &b, &c, &d) || !has_flags(c, bit_LZCNT))
        return 0;

    /* The operating system must also save the wider registers when it switches threads. */
    const unsigned avx_registers = 0x06, avx512_registers = 0xe6;
    unsigned saved_registers;
    __asm__ volatile("xgetbv" : "=a"(saved_registers), "=d"(d) : "c"(0));

    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has_flags(b, bit_AVX2 | bit_BMI | bit_BMI2))
        return 0;
    if (!has_flags(saved_registers, avx_registers))
        return 0;
    const unsigned avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL;
    return has_flags(b, avx512) && has_flags(saved_registers, avx512_registers) ? 2 : 1;
}
#else
static int processor_level(void)
{
    return 0;
}
#endif

/* best_level() is the highest level that both the processor and this library have, or -1. */
static PyObject *best_level(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    int level = processor_level();
    while (level >= 0 && !entries[0].code[level])
        level--;
    return PyLong_FromLongLong(level);
}

/* address_of(name, level) is the address of an entry's code, or 0 if the library lacks it. */
static PyObject *address_of(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    const char *name = PyUnicode_AsUTF8AndSize(arguments[0], NULL);
    long long level = PyLong_AsLongLong(arguments[1]);
    if (PyErr_Occurred())
        return NULL;
    for (size_t index = 0; index < sizeof entries / sizeof entries[0]; index++)
        if (0 <= level && level < N_LEVELS && strcmp(entries[index].name, name) == 0)
            return PyLong_FromVoidPtr((void *)entries[index].code[level]);
    return PyLong_FromLongLong(0);
}

static PyMethodDef methods[] = {
    {"call", call, METH_FASTCALL, NULL},
    {"best_level", best_level, METH_FASTCALL, NULL},
    {"address_of", address_of, METH_FASTCALL, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {
    .object = {.references = 1},
    .name = "dualsvm._runtime._native",
    .state_size = -1,
    .methods = methods,
};

EXPORTED PyObject *PyInit__native(void)
{
    PyObject *numpy = PyImport_ImportModule("numpy");
    if (!numpy)
        return NULL;
    int has_classes = (array_class = PyObject_GetAttrString(numpy, "ndarray"))
                      && (record_class = PyObject_GetAttrString(numpy, "void"))
                      && (numpy_bool_class = PyObject_GetAttrString(numpy, "bool_"));
    Py_DecRef(numpy);
    return has_classes ? PyModule_Create2(&definition, PYTHON_ABI_VERSION) : NULL;
}
