// Prints a pprof profile as JSON, decoded by the pprof-format package, with its ids looked up.
// Usage: node pprof.mjs NPM_FOLDER PROFILE
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { argv, stdout } from "node:process";
import { gunzipSync } from "node:zlib";

const [folder, path] = argv.slice(2);
const { Profile } = createRequire(`${folder}/`)("pprof-format");
const profile = Profile.decode(gunzipSync(readFileSync(path)));

const text = (index) => profile.stringTable.strings[index];
const byId = (rows) => new Map(rows.map((row) => [row.id, row]));
const locations = byId(profile.location);
const functions = byId(profile.function);

function frame(id) {
  const [{ functionId, line }] = locations.get(id).line;
  const { name, filename } = functions.get(functionId);
  return { name: text(name), file: text(filename), line };
}

const decoded = {
  types: profile.sampleType.map(({ type, unit }) => `${text(type)}/${text(unit)}`),
  comments: profile.comment.map(text),
  samples: profile.sample.map(({ locationId, value, label }) => ({
    stack: locationId.map(frame).reverse(),
    values: value.map(Number),
    labels: Object.fromEntries(label.map(({ key, str, num }) => [text(key), text(str) || num])),
  })),
};
stdout.write(JSON.stringify(decoded));
