import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { expect, it } from "vitest";
import { directory, fileWith } from "../drive.ts";

const SCRIPT = fileURLToPath(new URL("read-odd-files.js", import.meta.url));

/** Where no code may be generated, no reader has a scanner. */
const PLAIN = ["--disallow-code-generation-from-strings"];

async function readOddFiles(format, flags) {
  const { stdout } = await promisify(execFile)(process.execPath, [...flags, SCRIPT, format, "1", "100"], {
    cwd: directory(),
  });
  return stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}

it.each(["csv", "fixed width", "json lines"])(
  "scans %s to the items, origins, positions and errors that parsing gives",
  { tags: "slow" },
  async (format) => {
    const plain = await readOddFiles(format, PLAIN);
    expect(plain.filter(({ notes }) => notes > 30).length).toBeGreaterThan(70);
    expect(await readOddFiles(format, [])).toEqual(plain);
  },
);

it.each([
  ["csvReader(path)", "id,email\n", '7,"zoe@example.com"\r\n', 5_000_000],
  ["fixedWidthReader(path, { fields: { email: field.text({ width: 16 }) } })", "", "zoë@example.com \n", 1_000_000],
  // A value of CSV keeps its piece in memory, as one sliced from decoded text does. JSON.parse's keep nothing.
  ["jsonLinesReader(path)", "", '{"id": 7, "email": "zoe@example.com", "tags": [{}]}\n', 1_000_000],
])(
  "%s decodes only the start of a usual file, and its values keep no more of it than parsed ones",
  async (reader, header, line, mostKept) => {
    const path = fileWith(gzipSync(header + line.repeat(4_000_000 / line.length)));
    const script = `
    import { csvReader, field, fixedWidthReader, jsonLinesReader } from "batchwright/files";
    import { testScope } from "batchwright/testing";
    const path = process.argv[1];
    const { decode } = TextDecoder.prototype;
    let [decoded, kept] = [0, []];
    TextDecoder.prototype.decode = function (bytes, options) {
      decoded += bytes?.length ?? 0;
      return decode.call(this, bytes, options);
    };
    const open = await ${reader}.open(undefined, testScope());
    for (let batch; (batch = await open.read(500)); ) kept.push(batch.records[0].email);
    await open.close();
    const heap = () => (gc(), process.memoryUsage().heapUsed);
    const before = heap();
    kept.length = 0;
    console.log(JSON.stringify({ decoded, kept: before - heap() }));`;
    const flags = ["--expose-gc", "--input-type=module"];
    const { decoded, kept } = JSON.parse(
      (await promisify(execFile)(process.execPath, [...flags, "-e", script, path])).stdout,
    );
    expect(decoded).toBeLessThan(200_000);
    expect(kept).toBeLessThan(mostKept);
  },
);
