import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { decimal } from "batchwright";
import { csvWriter, jsonLinesWriter } from "batchwright/files";
import fc from "fast-check";
import { expect, it } from "vitest";
import { cellEncoder } from "../../src/files/csv/row-encoder.ts";
import { recordEncoder } from "../../src/files/output/record-encoder.ts";
import { directory, writeAll } from "./drive.ts";

async function encodedSamples(...flags: string[]) {
  const script = fileURLToPath(new URL("encoded-samples.js", import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, [...flags, script, directory()]);
  return stdout
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
}

it(
  "writes the same bytes, and refuses the same items in the same words, with and without generated code",
  { tags: "slow" },
  async () => {
    const [fast, plain] = await Promise.all([
      encodedSamples(),
      encodedSamples("--disallow-code-generation-from-strings"),
    ]);

    expect(fast).toEqual(plain);
    expect(plain.reduce((sum, { written }) => sum + written, 0)).toBeGreaterThan(2500);
    expect(plain.flatMap(({ errors }) => errors).length).toBeGreaterThan(500);
  },
);

it.each([
  ["CSV", (path) => csvWriter(path, { header: false }), (text) => text],
  ["JSON", jsonLinesWriter, (text) => `{"value":${text}}`],
])("writes a Decimal to %s as it spells itself", async (_, writer, line) => {
  const edges = fc.constantFrom(0, 9, 10, 999_999_999, 1e9, 2 ** 31 - 1, 2 ** 31, -(2 ** 31), 2 ** 53);
  const units = fc.oneof(fc.integer({ min: -1000, max: 1000 }), fc.integer(), fc.bigInt(), edges);
  const samples = fc.sample(fc.tuple(units, fc.nat(12)), { seed: 18, numRuns: 2000 });
  const values = samples.map(([each, scale]) => decimal(`${each}e-${scale}`));
  const path = join(directory(), "out");

  await writeAll(writer(path), [values.map((value) => ({ value }))]);

  expect(readFileSync(path, "utf8")).toBe(values.map((value) => `${line(value.toString())}\n`).join(""));
});

it.each(["any", "no others", "exactly these"])(
  "takes a usual item with %s keys, and counts its whole length wherever the buffer ends",
  (rule) => {
    const item = { text: "é語😀", quoted: 'a"b', digits: 12_345, decimal: decimal("-0.05"), none: null };
    const put = cellEncoder({ separator: ",", lineEnd: "\n", quoteAll: false, verbatim: false, nullAs: "NULL" }, true);
    const columns = Object.keys(item).map((key) => ({ key, before: key === "text" ? "" : ",", put }));
    const encode = recordEncoder(columns, "\r\n", rule);
    const whole = Buffer.from('é語😀,"a""b",12345,-0.05,NULL\r\n');

    for (let room = 0; room <= whole.length; room++) {
      const bytes = Buffer.alloc(room);
      expect([encode(bytes, 0, item), bytes]).toEqual([whole.length, whole.subarray(0, room)]);
    }
  },
);
