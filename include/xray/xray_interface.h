/* XRay's API for patching and handlers, as Fluoro's runtime implements it. See docs/xray.md. */
#ifndef XRAY_XRAY_INTERFACE_H
#define XRAY_XRAY_INTERFACE_H

#include <stddef.h>
#include <stdint.h>
#ifdef __cplusplus
#include <cstddef>
#include <cstdint>
#endif

#include "xray_portable.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum XRayEntryType {
    ENTRY = 0,
    EXIT = 1,
    TAIL = 2, /* an exit by a jump; the callee's entry comes next */
    LOG_ARGS_ENTRY = 3,
    CUSTOM_EVENT = 4,
    TYPED_EVENT = 5
} XRayEntryType;

typedef enum XRayPatchingStatus {
    NOT_INITIALIZED = 0, /* the process has no sleds */
    SUCCESS = 1,
    ONGOING = 2, /* never returned: concurrent calls take turns */
    FAILED = 3
} XRayPatchingStatus;

/* The runtime has started before any code of the program runs, so this is never needed. */
void __xray_init(void);

/* Handlers run on the thread that passed a patched sled, and get a packed id. Nothing keeps a
 * handler from passing sleds itself. Every register and errno are restored afterwards.
 * Each function returns 1, or 0 if the process has no sleds. */
int __xray_set_handler(void (*handler)(int32_t, XRayEntryType));
int __xray_remove_handler(void);
/* For entries that log their first argument. With none set, the plain handler gets them. */
int __xray_set_handler_arg1(void (*handler)(int32_t, XRayEntryType, uint64_t));
int __xray_remove_handler_arg1(void);
int __xray_set_customevent_handler(void (*handler)(void *data, size_t size));
int __xray_remove_customevent_handler(void);
int __xray_set_typedevent_handler(void (*handler)(size_t type, const void *data, size_t size));
int __xray_remove_typedevent_handler(void);

/* Numbers types from 0. The pointer, and not its text, identifies a type. */
uint16_t __xray_register_event_type(const char *name);

/* Every loaded object. After __xray_patch, libraries are patched as they load. */
XRayPatchingStatus __xray_patch(void);
XRayPatchingStatus __xray_unpatch(void);

/* Object 0 is the executable. Libraries count up as they load, and no id is used twice. */
size_t __xray_num_objects(void);
XRayPatchingStatus __xray_patch_object(int32_t object);
XRayPatchingStatus __xray_unpatch_object(int32_t object);

/* Functions count from 1 in each object. An unknown one gives FAILED or 0. */
size_t __xray_max_function_id_in_object(int32_t object);
uintptr_t __xray_function_address_in_object(int32_t function, int32_t object);
XRayPatchingStatus __xray_patch_function_in_object(int32_t function, int32_t object);
XRayPatchingStatus __xray_unpatch_function_in_object(int32_t function, int32_t object);

/* A packed id holds the object in its upper 8 bits, so the executable's ids are their own. */
int32_t __xray_pack_id(int32_t function, int32_t object);
int32_t __xray_unpack_function_id(int32_t packed);
int32_t __xray_unpack_object_id(int32_t packed);
uintptr_t __xray_function_address(int32_t packed);
XRayPatchingStatus __xray_patch_function(int32_t packed);
XRayPatchingStatus __xray_unpatch_function(int32_t packed);
/* Of the executable. */
size_t __xray_max_function_id(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}

/* Programs written for LLVM 14 take the type as a uint16_t. */
extern "C++" template <typename Type>
inline int __xray_set_typedevent_handler(void (*handler)(Type, const void *, size_t))
{
    return __xray_set_typedevent_handler(reinterpret_cast<void (*)(size_t, const void *, size_t)>(
        reinterpret_cast<void (*)()>(handler)));
}
#endif

#endif
