import { readFileSync } from "node:fs";
import { decimal, iterableReader, job, step } from "batchwright";
import { csvReader, field, matchReader, mergeReader, verbatim } from "batchwright/files";
import fc from "fast-check";
import iconv from "iconv-lite";
import { expect, test } from "vitest";
import { fileWith, readAll, readSome } from "../drive.ts";
import { testSteps } from "./run-steps.ts";

const by = [{ number: "k" }];

/** Gives one record at a time, so that a match never has a whole key in hand, and gathers each. */
const oneByOne = (reader) => ({
  ...reader,
  async open(position, scope) {
    const open = await reader.open(position, scope);
    return { ...open, read: () => open.read(1) };
  },
});

async function readInTurns(reader, count) {
  const all = [];
  for (let position, records; ({ records, position } = await readSome(reader, position, count)).records.length > 0;) {
    all.push(...records);
  }
  return all;
}

/** Sorted keys in several spellings, with unreadable ones among them and nulls at the end. */
const keys = fc
  .tuple(fc.array(fc.tuple(fc.nat(30), fc.nat(19)), { maxLength: 45, size: "max" }), fc.nat(2))
  .map(([pairs, nulls]) => [
    ...pairs.sort(([a], [b]) => a - b).map(([k, odd]) => ["x", `${k}.0`, `+${k}`, `${k}e0`][odd] ?? `${k}`),
    ...Array(nulls).fill(""),
  ]);

test.each([
  {},
  { append: { id: "__proto__" } },
  { append: { id: '"]\n' }, unmatched: "keep" },
  { append: { id: "7" }, unmatched: "drop" },
])("a match with %j gives the same of keys in hand as of keys that it gathers, wherever it is restarted", (options) =>
  fc.assert(
    fc.asyncProperty(keys, keys, fc.integer({ min: 1, max: 9 }), async (lefts, rights, turn) => {
      const [left, right] = [lefts, rights].map((each) =>
        csvReader(fileWith(`k,id\n${each.map((k, at) => `${k},${at}\n`).join("")}`), { header: true }),
      );
      const plain = await readAll(matchReader({ left: oneByOne(left), right: oneByOne(right), by, ...options }));
      const fast = matchReader({ left, right, by, ...options });
      expect(JSON.stringify(await readAll(fast))).toBe(JSON.stringify(plain));
      expect(JSON.stringify(await readInTurns(fast, turn))).toBe(JSON.stringify(plain));
    }),
    { seed: 3, numRuns: 8 },
  ),
);

test("one number as a key orders as it does among several", () => {
  const text = fc.stringMatching(/^-?[019]{1,9}(\.[019]{0,9})?$/);
  const near = fc.constantFrom(
    "9007199254740993",
    2 ** 53,
    2n ** 53n + 1n,
    0.1,
    "0.1",
    "0.10000000000000001",
    -0,
    true,
  );
  const value = fc.oneof(
    text,
    text.map(Number),
    text.map((each) => decimal(each.replace(/\.$/, ""))),
    fc.bigInt(-99n, 99n),
    near,
  );
  return fc.assert(
    fc.asyncProperty(fc.array(value, { minLength: 20, maxLength: 30 }), async (values) => {
      const readers = values.map((k, at) => iterableReader(() => [{ k, at }]));
      const several = await readAll(mergeReader(readers, { by: [...by, { number: "at" }] }));
      expect(await readAll(mergeReader(readers, { by }))).toEqual(several);
    }),
    { seed: 4, numRuns: 25 },
  );
});

const quoted = (text) => `"${text.replaceAll('"', '""')}"`;
const cell = fc.oneof(
  fc.constantFrom("", "a", " b ", "é", "日本😀", "=1", 'a"b', "x".repeat(700)),
  fc.constantFrom("", "a,b;c", 'say "a"', "a\nb", "é\r\n").map(quoted),
);

const files = fc.record({
  rows: fc.array(fc.tuple(fc.nat(5), cell, cell, fc.nat(400)), { minLength: 500, maxLength: 700 }),
  name: fc.constantFrom("paid", "a,b;c", 'q"', "constructor", "é"),
  separator: fc.constantFrom(",", ";"),
  lineEnd: fc.constantFrom("\n", "\r\n"),
  isEnded: fc.boolean(),
  encoding: fc.constantFrom("utf-8", "utf-8", "utf-16le"),
  bufferSize: fc.integer({ min: 50, max: 70_000 }),
  chunkSize: fc.integer({ min: 200, max: 700 }),
});

test("verbatim() copies each odd record of a merge and a match as it stood", async () => {
  const { launcher, path } = await testSteps();
  let runs = 0;
  await fc.assert(
    fc.asyncProperty(files, async ({ rows, name, separator, lineEnd, isEnded, encoding, bufferSize, chunkSize }) => {
      const records = rows.map(([spelling, a, b, shape], at) => {
        const k = `é${String(at).padStart(3, "0")}`;
        const cells = [
          spelling === 0 ? quoted(k) : k,
          a,
          ...(shape === 0 ? [] : [b]),
          ...(shape === 1 ? ["", " "] : []),
        ];
        const even = [...cells, ""].slice(0, 3);
        return { k, a, line: cells.join(separator), even: even.join(separator) };
      });
      const header = ["k", "a", "b"].join(separator);
      // The first line end that a file has is its own, whatever stands in its quotes.
      const text = (lines) => lines.map((line) => (lineEnd === "\n" ? line.replaceAll("\r", "") : line)).join(lineEnd);
      const reader = (some, fields) => {
        const content = text([header, ...some.map(({ line }) => line)]) + (isEnded ? lineEnd : "");
        return csvReader(fileWith(iconv.encode(content, encoding)), { fields, ragged: true, encoding, bufferSize });
      };
      const [k, keyed] = [field.text(), { by: [{ text: "k" }] }];
      const halves = [0, 1].map((half) =>
        reader(
          records.filter((_, at) => at % 2 === half),
          { k },
        ),
      );
      const match = matchReader({
        ...keyed,
        left: reader(records, { k }),
        right: iterableReader(() => records),
        append: { a: name },
      });
      const [merged, matched] = [path(`merged${++runs}`), path(`matched${runs}`)];
      const steps = [
        step("merge", { chunkSize }).read(mergeReader(halves, keyed)).write(verbatim(merged)),
        step("match", { chunkSize }).read(match).write(verbatim(matched)),
      ];
      await launcher.run(job(`copy${runs}`, { steps }), {});

      const spelt = (value) => separator + (/["\r\n]/.test(value) || value.includes(separator) ? quoted(value) : value);
      const [first, second] = [merged, matched].map((file) => iconv.decode(readFileSync(file), encoding));
      expect(first).toBe(text([header, ...records.map(({ line }) => line), ""]));
      expect(second).toBe(
        [header + spelt(name), ...records.map(({ even, a }) => text([even]) + spelt(a)), ""].join(lineEnd),
      );
    }),
    { seed: 5, numRuns: 10, endOnFailure: true },
  );
});
