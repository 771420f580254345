// Where the page starts. cmake/Viewer.cmake joins this module and all that it imports into one
// script, and understands only `import { a, b } from "./file.js";` and `export` before a
// declaration.

import { App } from "./app.js";
import { Columns } from "./columns.js";
import { fill, placeholder } from "./dom.js";
import { Recording } from "./recording.js";
import { Timeline } from "./timeline.js";

try {
  const columns = await Columns.load();
  const recording = new Recording(columns);
  const { summary, names } = recording;
  new App(recording, summary.has_timeline ? new Timeline(columns, names.length) : null);
} catch (error) {
  fill(document.body, placeholder("This page cannot be shown", String(error)));
  throw error;
}
