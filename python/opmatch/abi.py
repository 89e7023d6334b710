"""The structs of plugin.h, problem.h, graph.h and the worker, for ctypes."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)

OK, UNSUPPORTED, FAILED, FATAL, UNLIKE = range(5)
READ, WRITE = 1, 2
INTEGERS, REAL, WORD = 1, 2, 3
LAST_RESORT, DECLINES = 1, 1 << 30
ONLY_WHEN_NAMED, NEEDS_WORKER, SLOW_TO_START = 1, 4, 8
MESSAGE_SIZE = 4096


class Tensor(Structure):
    _fields_ = (
        ("name", c_char * 32),
        ("dtype", c_int32),
        ("access", c_int32),
        ("rank", c_int32),
        ("in_place_of", c_int32),
        ("offset", c_int64),
        ("dims", c_int64 * 8),
        ("strides", c_int64 * 8),
    )


class Key(Structure):
    _fields_ = (
        ("name", c_char * 32),
        ("type", c_uint32),
        ("count", c_uint32),
        ("value_at", c_uint64),
        ("is_list", c_uint32),
        ("is_default", c_uint32),
    )


class Problem(Structure):
    _fields_ = (
        ("size", c_uint32),
        ("revision", c_uint32),
        ("op", c_char * 32),
        ("dtype", c_int32),
        ("graph_at", c_uint32),
        ("key_count", c_uint32),
        ("key_size", c_uint32),
        ("keys_at", c_uint32),
        ("tensor_count", c_uint32),
        ("tensor_size", c_uint32),
        ("tensors_at", c_uint32),
        ("constant", c_uint32),
    )


def tensors_of(problem: int) -> "list[Tensor]":
    head = Problem.from_address(problem)
    first = problem + head.tensors_at
    return [Tensor.from_address(first + i * head.tensor_size) for i in range(head.tensor_count)]


class Graph(Structure):
    _fields_ = (
        ("node_count", c_uint32),
        ("node_size", c_uint32),
        ("nodes_at", c_uint32),
        ("text_at", c_uint32),
    )


class Node(Structure):
    _fields_ = (
        ("op", c_char * 32),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("dims", c_int64 * 8),
        ("operands", c_int32 * 6),
        ("same_as", c_int32),
        ("tensor", c_int32),
        ("gradient_of", c_int32),
        ("key_count", c_uint32),
        ("keys_at", c_uint32),
    )


class Option(Structure):
    _fields_ = (("key", c_char_p), ("value", c_char_p))


class Backend(Structure):
    _fields_ = (
        ("size", c_uint32),
        ("state", c_void_p),
        ("version", c_char * 256),
        ("hardware", c_char * 256),
        ("device", c_void_p),
        ("stream", c_void_p),
        ("list_only", c_int32),
    )


class Algorithm(Structure):
    _fields_ = (
        ("size", c_uint32),
        ("flags", c_uint32),
        ("name", c_char_p),
        ("workspace", c_uint64),
        ("declares", c_char_p),
        ("packed", c_uint64),
    )


class Listing(Structure):
    _fields_ = (("size", c_uint32), ("add", CFUNCTYPE(None, c_void_p, POINTER(Algorithm))))


class Call(Structure):
    _fields_ = (
        ("size", c_uint32),
        ("state", c_void_p),
        ("problem", c_void_p),
        ("algorithm", c_char_p),
        ("plan", c_void_p),
        ("data", POINTER(c_void_p)),
        ("workspace", c_void_p),
        ("stream", c_void_p),
        ("packed", c_void_p),
    )


# The last argument of each that returns a status is its om_message.
Open = CFUNCTYPE(c_int, POINTER(Option), c_size_t, POINTER(Backend), c_void_p)
List = CFUNCTYPE(c_int, c_void_p, c_void_p, POINTER(Listing), c_void_p)
Prepare = CFUNCTYPE(c_int, c_void_p, c_void_p, c_char_p, POINTER(c_void_p), c_void_p)
Release = CFUNCTYPE(None, c_void_p, c_void_p)
Run = CFUNCTYPE(c_int, POINTER(Call), c_void_p)


class Device(Structure):
    _fields_ = (
        ("size", c_uint32),
        ("allocate", CFUNCTYPE(c_int, c_void_p, c_size_t, POINTER(c_void_p), c_void_p)),
        ("free", CFUNCTYPE(None, c_void_p, c_void_p)),
        ("upload", CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_size_t, c_void_p)),
        ("download", CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_size_t, c_void_p)),
        ("fill", CFUNCTYPE(c_int, c_void_p, c_void_p, c_int, c_size_t, c_void_p)),
        ("synchronize", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("evict", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("start_timer", CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)),
        ("stop_timer", CFUNCTYPE(c_int, c_void_p, c_void_p, POINTER(c_double), c_void_p)),
    )


class Plugin(Structure):
    _fields_ = (
        ("size", c_uint32),
        ("revision", c_uint32),
        ("name", c_char_p),
        ("summary", c_char_p),
        ("flags", c_uint32),
        ("open", Open),
        ("close", c_void_p),
        ("list", List),
        ("prepare", Prepare),
        ("release", Release),
        ("run", Run),
        ("reserved", c_void_p),
        ("pack", Run),
    )


class Interpreter(Structure):
    _fields_ = (("deliver", Run), ("ops", c_char_p), ("sources", c_char_p))
