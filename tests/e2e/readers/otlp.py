"""Parses OTLP JSON lines with the official schema, and prints the spans as one JSON list."""

import base64
import json
import sys
from pathlib import Path

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

ID_SIZES = {"traceId": 16, "spanId": 8, "parentSpanId": 8}


def with_base64_ids(members):
    """OTLP's JSON is protobuf's own, but for ids in hexadecimal."""
    for key in ID_SIZES.keys() & members.keys():
        raw = bytes.fromhex(members[key])
        assert len(raw) == ID_SIZES[key]
        members[key] = base64.b64encode(raw).decode()
    return members


def values(attributes):
    return {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in attributes}


spans = []
for line in Path(sys.argv[1]).read_text().splitlines():
    assert len(line) < 1 << 20
    request = json_format.ParseDict(
        json.loads(line, object_hook=with_base64_ids), ExportTraceServiceRequest()
    )
    for resource in request.resource_spans:
        spans += [
            {
                "trace": span.trace_id.hex(),
                "id": span.span_id.hex(),
                "parent": span.parent_span_id.hex(),
                "name": span.name,
                "start": span.start_time_unix_nano,
                "end": span.end_time_unix_nano,
                "attributes": values(span.attributes),
                "resource": values(resource.resource.attributes),
            }
            for scope in resource.scope_spans
            for span in scope.spans
        ]
json.dump(spans, sys.stdout)
