"""The structs of include/opjudge/ and of DLPack, member for member."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)

VERSION = 1
REVISION = 2
MAX_RANK = 8
MAX_ATTR_VALUES = 16

OK, DECLINED, INVALID, ERROR, DEVICE_ERROR, BAD_ADDRESS, DEFECT, MISDECLARED, OVERRAN = range(9)
FORWARD, BACKWARD = range(2)
ATTR_BOOL, ATTR_INT, ATTR_FLOAT, ATTR_ENUM, ATTR_INTS, ATTR_FLOATS = range(6)
CONTIGUOUS_ONLY, VALIDATES, KEEPS_INPUTS, OWN_MEMORY, STEP_BY_STEP, DECLINES_LATE = 1, 2, 4, 8, 16, 32
WHOLE_GRAPH = 64

DEVICES = {"cpu": 1, "cuda": 2}

# In the order of their bits.
ARITHMETIC = (
    "tf32",
    "truncates",
    "half_accumulator",
    "transform",
    "rounds_stages",
    "absolute_activations",
    "approximate_functions",
    "fp8_accumulator",
    "fp8_accumulator_128",
    "half_partial_sums",
)

# DLPack's type code and width, in the order of oj_dtype.
DTYPES = {
    "f32": (2, 32),
    "f64": (2, 64),
    "f16": (2, 16),
    "bf16": (4, 16),
    "i32": (0, 32),
    "i64": (0, 64),
    "u8": (1, 8),
    "bool": (6, 8),
    "i8": (0, 8),
    "e4m3fn": (10, 8),
    "e5m2": (12, 8),
    "e8m0": (14, 8),
    "e2m1x2": (17, 4),
    "i4x2": (0, 4),
    "u4x2": (1, 4),
}
FLOATING = tuple(DTYPES)[:4]
NARROW = ("e4m3fn", "e5m2", "e8m0")
PACKED = ("e2m1x2", "i4x2", "u4x2")  # an element is a byte with two values


class DLTensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class DLManagedTensor(Structure):
    _fields_ = (("tensor", DLTensor), ("manager", c_void_p), ("deleter", c_void_p))


class Attr(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("text", c_char_p),
        ("kind", c_int),
        ("count", c_int32),
        ("is_set", c_bool),
        ("ints", c_int64 * MAX_ATTR_VALUES),
        ("floats", c_double * MAX_ATTR_VALUES),
    )


class Call(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("op", c_char_p),
        ("variant", c_char_p),
        ("phase", c_int),
        ("input_count", c_int32),
        ("output_count", c_int32),
        ("attr_count", c_int32),
        ("input_names", POINTER(c_char_p)),
        ("output_names", POINTER(c_char_p)),
        ("attrs", POINTER(POINTER(Attr))),
        ("inputs", POINTER(POINTER(DLTensor))),
        ("outputs", POINTER(POINTER(DLTensor))),
        ("grad_outputs", POINTER(POINTER(DLTensor))),
        ("grad_inputs", POINTER(POINTER(DLTensor))),
        ("saved", c_void_p),
        ("saved_bytes", c_size_t),
        ("workspace", c_void_p),
        ("workspace_bytes", c_size_t),
        ("alignment", c_size_t),
        ("stream", c_void_p),
        ("message", c_void_p),
        ("message_capacity", c_size_t),
        ("is_defined", c_bool),
        ("updates", POINTER(c_int32)),
        ("opset", c_int32),
        ("step_count", c_int32),
        ("steps", POINTER(c_void_p)),
        ("step_results", POINTER(POINTER(DLTensor))),
    )


class Support(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("arithmetic", c_uint32),
        ("omitted_outputs", c_uint32),
        ("workspace_bytes", c_size_t),
        ("saved_bytes", c_size_t),
        ("uses_atomics", c_bool),
        ("compiles", c_bool),
    )


class Note(Structure):
    _fields_ = (("size", c_size_t), ("text", c_void_p), ("capacity", c_size_t))


PhaseHook = CFUNCTYPE(c_int, POINTER(Call))
SupportsHook = CFUNCTYPE(c_int, POINTER(Call), POINTER(Support))
StartHook = CFUNCTYPE(c_int, POINTER(Note))


class Backend(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("abi_version", c_uint32),
        ("name", c_char_p),
        ("ops", POINTER(c_char_p)),
        ("dtypes", c_uint32),
        ("flags", c_uint32),
        ("arithmetic", c_uint32),
        ("device", c_int),
        ("forward", PhaseHook),
        ("backward", PhaseHook),
        ("supports", SupportsHook),
        ("start", StartHook),
        ("variants", c_void_p),
        ("prepare", PhaseHook),
        ("finish", PhaseHook),
        ("fallback", c_char_p),
        ("hooks", c_void_p),
        ("revision", c_uint32),
    )
