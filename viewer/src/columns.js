// Reads the data that src/cli/page/data.c puts in the page. Each part is a named element that
// holds deflated bytes in base64: JSON, lines of text, or a column of LEB128 numbers.

/** @param {string} base64 */
function decode(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

/** @param {Uint8Array<ArrayBuffer>} packed */
async function inflate(packed) {
  const { readable, writable } = new DecompressionStream("deflate");
  const writer = writable.getWriter();
  const written = writer.write(packed).then(() => writer.close());
  written.catch(() => {}); // the reader below fails with the same error
  const reader = readable.getReader();
  const pieces = [];
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    pieces.push(piece.value);
  }
  const bytes = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
  let at = 0;
  for (const piece of pieces) {
    bytes.set(piece, at);
    at += piece.length;
  }
  return bytes;
}

export class Columns {
  /** @param {Map<string, Uint8Array>} parts */
  constructor(parts) {
    this.parts = parts;
  }

  /** Takes the data out of the document, so that the browser can free its text. */
  static async load() {
    const parts = new Map();
    for (const element of document.querySelectorAll("script[data-part]")) {
      parts.set(
        element.getAttribute("data-part"),
        await inflate(decode(element.textContent ?? "")),
      );
      element.remove();
    }
    return new Columns(parts);
  }

  /** @param {string} name */
  bytes(name) {
    const bytes = this.parts.get(name);
    if (!bytes) throw new Error(`its part "${name}" is missing; the file may be cut short`);
    return bytes;
  }

  /**
   * @param {string} name
   * @returns {any}
   */
  json(name) {
    return JSON.parse(new TextDecoder().decode(this.bytes(name)));
  }

  /** @param {string} name */
  lines(name) {
    return new TextDecoder().decode(this.bytes(name)).split("\n").slice(0, -1);
  }

  /** @param {string} name */
  numbers(name) {
    const bytes = this.bytes(name);
    let length = 0;
    for (let i = 0; i < bytes.length; i++) length += 1 - (bytes[i] >> 7);
    const values = new Float64Array(length);
    for (let i = 0, at = 0; i < length; i++) {
      let byte = bytes[at++];
      let value = byte & 127;
      for (let scale = 128; byte > 127; scale *= 128) {
        byte = bytes[at++];
        value += (byte & 127) * scale;
      }
      values[i] = value;
    }
    return values;
  }

  /**
   * A column that holds each number plus one, and 0 where it is unknown. That gives NaN.
   * @param {string} name
   */
  optionals(name) {
    return this.numbers(name).map((value) => (value ? value - 1 : NaN));
  }

  /**
   * A column that holds each number as its zigzag-coded distance from the one before.
   * @param {string} name
   */
  steps(name) {
    const values = this.numbers(name);
    for (let i = 0, last = 0; i < values.length; i++) {
      const half = values[i] / 2;
      values[i] = last += Number.isInteger(half) ? half : -half - 0.5;
    }
    return values;
  }
}
