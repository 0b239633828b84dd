/* The few parts of Python's stable ABI (3.11 and later) and of NumPy's ABI (2.x) that call.c uses.
 *
 * They are declared here, and not taken from Python.h, since that header exists only for the
 * machine that runs the build, and only where Python's development files are installed.
 */
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define PYTHON_API __declspec(dllimport) extern
#define EXPORTED __declspec(dllexport)
#else
#define PYTHON_API extern
#define EXPORTED __attribute__((visibility("default")))
#endif

typedef ptrdiff_t Py_ssize_t;

typedef struct PyObject {
    Py_ssize_t references;
    struct PyObject *type;
} PyObject;

#define METH_FASTCALL 0x0080
#define PYTHON_ABI_VERSION 3
#define Py_EQ 2

typedef struct {
    const char *name;
    PyObject *(*function)(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
    int flags;
    const char *doc;
} PyMethodDef;

typedef struct {
    PyObject object;
    void *initialiser;
    Py_ssize_t index;
    PyObject *copy;
    const char *name;
    const char *doc;
    Py_ssize_t state_size;
    PyMethodDef *methods;
    void *slots, *traverse, *clear, *free;
} PyModuleDef;

PYTHON_API PyObject *PyExc_RuntimeError;
PYTHON_API PyObject *PyExc_TypeError;
PYTHON_API PyObject PyBool_Type;

PYTHON_API PyObject *PyBool_FromLong(long value);
PYTHON_API char *PyBytes_AsString(PyObject *bytes);
PYTHON_API void PyErr_Clear(void);
PYTHON_API PyObject *PyErr_Occurred(void);
PYTHON_API void PyErr_SetObject(PyObject *kind, PyObject *message);
PYTHON_API void PyErr_SetString(PyObject *kind, const char *message);
PYTHON_API void PyEval_RestoreThread(void *state);
PYTHON_API void *PyEval_SaveThread(void);
PYTHON_API double PyFloat_AsDouble(PyObject *number);
PYTHON_API PyObject *PyFloat_FromDouble(double value);
PYTHON_API PyObject *PyImport_ImportModule(const char *name);
PYTHON_API long long PyLong_AsLongLong(PyObject *number);
PYTHON_API void *PyLong_AsVoidPtr(PyObject *number);
PYTHON_API PyObject *PyLong_FromLongLong(long long value);
PYTHON_API PyObject *PyLong_FromVoidPtr(void *address);
PYTHON_API PyObject *PyModule_Create2(PyModuleDef *definition, int version);
PYTHON_API PyObject *PyObject_GetAttrString(PyObject *object, const char *name);
PYTHON_API int PyObject_IsTrue(PyObject *object);
PYTHON_API int PyObject_RichCompareBool(PyObject *a, PyObject *b, int operation);
PYTHON_API PyObject *PyTuple_GetItem(PyObject *tuple, Py_ssize_t index);
PYTHON_API PyObject *PyTuple_New(Py_ssize_t size);
PYTHON_API int PyTuple_SetItem(PyObject *tuple, Py_ssize_t index, PyObject *item);
PYTHON_API Py_ssize_t PyTuple_Size(PyObject *tuple);
PYTHON_API int PyType_IsSubtype(PyObject *kind, PyObject *base);
PYTHON_API const char *PyUnicode_AsUTF8AndSize(PyObject *text, Py_ssize_t *size);
PYTHON_API PyObject *Py_BuildValue(const char *format, ...);
PYTHON_API void Py_DecRef(PyObject *object);

#define NPY_ARRAY_C_CONTIGUOUS 0x0001
#define NPY_ARRAY_ALIGNED 0x0100
#define NPY_ARRAY_WRITEABLE 0x0400

/* The first fields of numpy.ndarray. */
typedef struct {
    PyObject object;
    char *data;
    int ndim;
    Py_ssize_t *shape;
    Py_ssize_t *strides;
    PyObject *base;
    PyObject *dtype;
    int flags;
} NumpyArray;

/* The first fields of numpy.void, which is one element of a structured array. */
typedef struct {
    PyObject object;
    Py_ssize_t size;
    char *data;
    PyObject *dtype;
    int flags;
} NumpyRecord;
