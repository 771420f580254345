/* The header of XRay's basic and FDR logs, and the records of a basic log. In C++ these are in
 * namespace __xray, and their tags start out right. */
#ifndef XRAY_XRAY_RECORDS_H
#define XRAY_XRAY_RECORDS_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#ifdef __cplusplus
#include <cstdint>
#define FLUORO_XRAY_STARTS_AS_(value) = value
namespace __xray
{
#else
#define FLUORO_XRAY_STARTS_AS_(value)
#endif

typedef enum FileTypes { NAIVE_LOG = 0, FDR_LOG = 1 } FileTypes;
typedef enum RecordTypes { NORMAL = 0, ARG_PAYLOAD = 1 } RecordTypes;

typedef struct FdrAdditionalHeaderData {
    uint64_t ThreadBufferSize;
} FdrAdditionalHeaderData;

typedef struct __attribute__((aligned(32))) XRayFileHeader {
    uint16_t Version FLUORO_XRAY_STARTS_AS_(0);
    uint16_t Type FLUORO_XRAY_STARTS_AS_(NAIVE_LOG);
    bool ConstantTSC : 1;
    bool NonstopTSC : 1;
    uint64_t CycleFrequency FLUORO_XRAY_STARTS_AS_(0); /* ticks per second */
    __extension__ union {
        char FreeForm[16];
#if defined(__cplusplus) || defined(TIME_UTC) || defined(CLOCK_REALTIME)
        struct timespec TS; /* strict C99 has no such type */
#endif
        FdrAdditionalHeaderData FdrData;
    };
} XRayFileHeader;

typedef struct __attribute__((aligned(32))) XRayRecord {
    uint16_t RecordType FLUORO_XRAY_STARTS_AS_(NORMAL);
    uint8_t CPU FLUORO_XRAY_STARTS_AS_(0);
    uint8_t Type FLUORO_XRAY_STARTS_AS_(0); /* an XRayEntryType, up to LOG_ARGS_ENTRY */
    int32_t FuncId FLUORO_XRAY_STARTS_AS_(0);
    uint64_t TSC FLUORO_XRAY_STARTS_AS_(0);
    uint32_t TId FLUORO_XRAY_STARTS_AS_(0);
    uint32_t PId FLUORO_XRAY_STARTS_AS_(0);
    char Buffer[8] FLUORO_XRAY_STARTS_AS_({});
} XRayRecord;

/* Directly follows the LOG_ARGS_ENTRY record that it belongs to. */
typedef struct __attribute__((aligned(32))) XRayArgPayload {
    uint16_t RecordType FLUORO_XRAY_STARTS_AS_(ARG_PAYLOAD);
    uint8_t Padding[2] FLUORO_XRAY_STARTS_AS_({});
    int32_t FuncId FLUORO_XRAY_STARTS_AS_(0);
    uint32_t TId FLUORO_XRAY_STARTS_AS_(0);
    uint32_t PId FLUORO_XRAY_STARTS_AS_(0);
    uint64_t Arg FLUORO_XRAY_STARTS_AS_(0);
    uint8_t TailPadding[8] FLUORO_XRAY_STARTS_AS_({});
} XRayArgPayload;

#ifdef __cplusplus
}
#endif
#undef FLUORO_XRAY_STARTS_AS_

#endif
