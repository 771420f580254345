// Runs SQL on a trace in the WebAssembly build of Perfetto's trace processor, and prints each
// query's rows as JSON. Usage: node perfetto.mjs UI_FOLDER TRACE SQL...
//
// The engine is written to be a web worker that speaks protobuf over a message port, so this gives
// it just enough of a worker's surroundings.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { argv, stdout } from "node:process";
import { Buffer } from "node:buffer";
import { runInThisContext } from "node:vm";

// Field numbers and constants of trace_processor.proto.
const STREAM_MESSAGE = 1;
const RPC = { sequence: 1, method: 2, data: 101, query: 103, appended: 201, answer: 203 };
const METHOD = { append: 1, finalize: 2, query: 3 };
const QUERY_SQL = 1;
const RESULT = { error: 2, batch: 3 };
const BATCH_STRINGS = 5;
const WIRE = { varint: 0, fixed64: 1, bytes: 2 };

function varint(value) {
  const bytes = [];
  for (; value > 127; value >>>= 7) bytes.push((value & 127) | 128);
  return Buffer.from([...bytes, value]);
}

/** Encodes [field, number or Buffer] pairs. */
function encode(...fields) {
  const parts = fields.flatMap(([field, value]) =>
    typeof value === "number"
      ? [varint(field * 8 + WIRE.varint), varint(value)]
      : [varint(field * 8 + WIRE.bytes), varint(value.length), value],
  );
  return Buffer.concat(parts);
}

/** The length-delimited values of one field of a message. */
function values(message, wanted) {
  let at = 0;
  const number = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      value += (message[at] & 127) * scale;
      if (message[at++] < 128) return value;
    }
  };
  const found = [];
  while (at < message.length) {
    const tag = number();
    const wire = tag % 8;
    if (wire === WIRE.varint) {
      number();
      continue;
    }
    const size = wire === WIRE.bytes ? number() : wire === WIRE.fixed64 ? 8 : 4;
    if (tag === wanted * 8 + WIRE.bytes) found.push(message.subarray(at, at + size));
    at += size;
  }
  return found;
}

/** Starts the engine, and returns a function that calls a method and gives the replies. */
async function start(folder) {
  Object.assign(globalThis, {
    self: globalThis,
    location: { href: "/" },
    importScripts() {},
    XMLHttpRequest: class {
      open() {}
      send() {
        this.response = readFileSync(join(folder, "trace_processor.wasm"));
      }
    },
  });
  // The bundle tells nobody when it is ready, so this reaches in for its promise.
  const bundle = readFileSync(join(folder, "engine_bundle.js"), "utf8");
  runInThisContext(bundle.replace("const wasmBridge =", "const wasmBridge = self.bridge ="));
  await globalThis.bridge.whenInitialized;

  const replies = [];
  const port = { postMessage: (bytes) => replies.push(bytes) };
  globalThis.onmessage({ data: port });
  let sequence = 0;
  return (method, ...fields) => {
    const request = encode([RPC.sequence, sequence++], [RPC.method, method], ...fields);
    port.onmessage({ data: encode([STREAM_MESSAGE, request]) });
    return values(Buffer.concat(replies.splice(0)), STREAM_MESSAGE);
  };
}

function results(replies, field) {
  const found = replies.flatMap((reply) => values(reply, field));
  const errors = found.flatMap((result) => values(result, RESULT.error)).join("");
  if (errors) throw new Error(errors);
  return found;
}

/** Takes "COLUMNS from ...". SQLite makes each row one JSON string, so no other type is decoded. */
function select(call, query) {
  const sql = Buffer.from(`select json_array(${query.replace(" from ", ") from ")}`);
  return results(call(METHOD.query, [RPC.query, encode([QUERY_SQL, sql])]), RPC.answer)
    .flatMap((result) => values(result, RESULT.batch))
    .flatMap((batch) => values(batch, BATCH_STRINGS))
    .flatMap((strings) => strings.toString().split("\0").filter(Boolean));
}

const [folder, trace, ...queries] = argv.slice(2);
const call = await start(folder);
results(call(METHOD.append, [RPC.data, readFileSync(trace)]), RPC.appended);
call(METHOD.finalize);
stdout.write(`[${queries.map((query) => `[${select(call, query)}]`)}]\n`);
