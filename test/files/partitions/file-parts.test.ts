import { utimesSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { partitioned, step } from "batchwright";
import {
  csvReader,
  field,
  fileParts,
  fixedWidthReader,
  jsonLinesReader,
  jsonReader,
  regexReader,
  total,
} from "batchwright/files";
import fc from "fast-check";
import iconv from "iconv-lite";
import { describe, expect, test } from "vitest";
import { insertItems, range } from "../../support/batch.ts";
import { fileWith, readAll, readRestarting, scopeOf, stored } from "../drive.ts";
import { testSteps } from "../steps/run-steps.ts";

async function readersOf(reader, parts?, workers = 1) {
  const strategy = fileParts(reader, { parts });
  const plan = await strategy.plan({ ...scopeOf(), workers });
  return [...plan.values()].map((part) => strategy.reader(stored(part)));
}

async function readInParts(reader, parts, read = readAll) {
  const records = [];
  for (const part of await readersOf(reader, parts)) records.push(...(await read(part)));
  return records;
}

/** Ways to save a text. The second bytes of ポ and 表 in Shift_JIS are those of | and \. */
const saving = fc.record({
  lineEnd: fc.constantFrom("\n", "\r\n", "\r"),
  form: fc.constantFrom(["utf-8"], ["utf-8", "\uFEFF"], ["utf-16le", "\uFEFF"], ["utf-16be", "\uFEFF"], ["shift_jis"]),
  isEnded: fc.boolean(),
  bufferSize: fc.constantFrom(7, 64, undefined),
  parts: fc.integer({ min: 1, max: 12 }),
  restarts: fc.boolean(),
});

const textOf = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 6 });
const quoted = textOf("a", "ポ", "|", '""', "\n", "\n1|x\n").map((text) => `"${text}"`);
const mostly = (usual, ...odd) =>
  fc.oneof(
    { weight: 5, arbitrary: usual },
    ...odd.map((each) => (typeof each === "string" ? fc.constant(each) : each)),
  );
const csvRow = mostly(
  fc.tuple(fc.nat(), fc.oneof(quoted, textOf("a", "表", "ポ"))).map((cells) => cells.join("|")),
  fc.constantFrom("", "|", "n|text", '# a " in a comment', '5|5" nail', '6| "padded\n" '),
  textOf("7", "|", '"', "\n", " "),
);
const text = field.text();
const [n, wide] = [field.integer({ width: 3 }), field.text({ width: 2 })];
const fixedRow = mostly(fc.constantFrom("  1表ポ", ' 22"a', "333"), "", "  xab", "  1abc");
const types = { head: { prefix: "H", fields: { text } }, line: { prefix: "L", fields: { text } } };
const typedRow = mostly(
  fc.tuple(fc.constantFrom("H", "L", "L", "X"), quoted).map((cells) => cells.join("|")),
  "",
);

describe("the parts of a file give the items, rejects and line numbers of a whole read", { tags: "slow" }, () => {
  test.each([
    ["CSV below a title", csvReader, { fields: { n, text }, ignore: /^#/ }, ["Title", "", "n|text"], csvRow],
    ["CSV without fields", csvReader, { separator: "|", header: true }, ["n|text"], csvRow],
    ["CSV without a header", csvReader, { fields: { n, text }, header: false, separator: "|" }, [], csvRow],
    ["CSV of several types", csvReader, { types }, [], typedRow],
    ["CSV in groups", csvReader, { types, groupFrom: "head", separator: "|" }, [], typedRow],
    ["JSON Lines", jsonLinesReader, {}, ['{"n":0}'], mostly(fc.constantFrom('{"ポ":"\\n"}', "7"), "", '{"open')],
    ["fixed width", fixedWidthReader, { fields: { n, wide }, skipLines: 1 }, ["Title"], fixedRow],
    [
      "fixed width below a header record",
      fixedWidthReader,
      { fields: { n, wide }, headerRecord: { prefix: "H", fields: { n } } },
      ["H  1"],
      fixedRow,
    ],
    ["records of several lines", regexReader, { pattern: /(?<all>.+)/s, recordStart: /^ {2}/ }, [], fixedRow],
  ])("%s", async (_, readerOf, options, top, row) => {
    const path = fileWith("");
    let [runs, divided] = [0, 0];
    await fc.assert(
      fc.asyncProperty(fc.array(row, { maxLength: 25, size: "max" }), saving, async (rows, saved) => {
        const {
          form: [encoding, mark = ""],
          lineEnd,
          isEnded,
          bufferSize,
          parts,
          restarts,
        } = saved;
        const content = mark + [...top, ...rows].join("\n") + (isEnded ? "\n" : "");
        writeFileSync(path, iconv.encode(content.replaceAll("\n", lineEnd), encoding));
        const reader = readerOf(path, { ...options, encoding, bufferSize });
        const whole = await readAll(reader).catch(String);
        expect(await readInParts(reader, parts, restarts ? readRestarting : readAll).catch(String)).toEqual(whole);
        runs++;
        if (Array.isArray(whole) && (await readersOf(reader, parts)).length > 1) divided++;
      }),
      { seed: 6, numRuns: 40 },
    );
    expect(divided).toBeGreaterThan(runs / 3);
  });

  test("fixed width without line ends", async () => {
    const path = fileWith(`\uFEFF${range(100, 150).join("éa")}éa`);
    const reader = fixedWidthReader(path, { fields: { n, wide } });
    expect(await readInParts(reader, 7)).toEqual(range(100, 150).map((n) => ({ n, wide: "éa" })));
  });

  test("dates and amounts that only the first rows settle", async () => {
    const path = fileWith(`day;sum\n31/01/2026;12,50\n30/01/2026;7,25\n${"01/02/2026;1.234\n".repeat(30)}`);
    const reader = csvReader(path, { fields: { day: field.date(), sum: field.decimal() } });
    expect(await readAll((await readersOf(reader, 4))[3])).toContainEqual({ day: "2026-02-01", sum: "1234" });
  });

  test("a large file with quoted line breaks, in as many even parts as its size and the workers call for", async () => {
    const rows = range(1, 30_000).map((n) => `${n},"${"long ".repeat(20)}${n % 7 ? "" : "\n8,inside\n"}"\n`);
    const reader = csvReader(fileWith(`n,text\n${rows.join("")}`), { fields: { n } });
    const parts = await Promise.all((await readersOf(reader, undefined, 2)).map((part) => readAll(part)));
    expect(parts.map(({ length }) => Math.round(length / 500))).toEqual([20, 20, 20]);
    expect(
      parts
        .flat()
        .map(({ n }) => n)
        .join(),
    ).toBe(range(1, 30_000).join());
  });
});

test.each([
  ["gzip", () => csvReader(fileWith(gzipSync("n\n1\n"))), /gzip cannot be read from the middle/],
  ["a JSON document", () => jsonReader("in.json"), /a file of json cannot be read from the middle/],
  ["a glob", () => csvReader("in/*.csv"), /Use eachFile/],
  ["a list", () => csvReader(["a.csv", "b.csv"]), /Use eachFile/],
  ["a path in place of a reader", () => "in.csv", /fileParts takes a reader/],
  ["a trailer", () => csvReader("in.csv", { trailer: { prefix: "T", fields: {} } }), /`trailer`.*checkFile/],
  [
    "totals in a header record",
    () => csvReader("in.csv", { headerRecord: { prefix: "H", fields: { n }, totals: { n: total.count() } } }),
    /`totals`/,
  ],
])("%s cannot be split", async (_, reader, message) => {
  await expect(readersOf(reader(), 2)).rejects.toThrow(message);
});

describe("a job over the parts of a file", () => {
  /** Four parts of ten records, from the numbers 10 to 49. Those in `bad` are unreadable. */
  async function jobOver(bad, { onWrite = () => {}, readerOf = (parts, part) => parts.reader(part) } = {}) {
    const steps = await testSteps({
      "in.csv": `n\n${range(10, 49)
        .map((n) => (bad.includes(n) ? `x${n % 10}` : n))
        .join("\n")}`,
    });
    const whole = csvReader(steps.path("in.csv"), { fields: { n } });
    const parts = fileParts(whole, { parts: 4 });
    const load = partitioned("load", {
      by: parts,
      step: (part) =>
        step("part", { chunkSize: 2 })
          .read(readerOf(parts, part, whole))
          .process(({ n }) => n)
          .write((items, scope) => (onWrite(items), insertItems(items, scope))),
    });
    const edit = (from, to) => steps.write("in.csv", steps.read("in.csv").replace(from, to));
    return { ...steps, edit, run: () => steps.run(load), failure: () => steps.failure(load) };
  }

  test("goes on after bad records are mended, in one part after another, to any length", async () => {
    const { run, failure, edit, items } = await jobOver([20, 35, 49]);
    expect(await failure()).toMatch(/3 of 4 partitions failed.*in.csv:12/s);
    edit("x0", "00020");
    expect(await failure()).toMatch(/2 of 4 partitions failed.*in.csv:27/s);
    edit("x5", "");
    edit("x9", "49");
    await run();
    expect(await items()).toEqual(range(10, 49).filter((n) => n !== 35));
  });

  test("finds a part whose first line has only gained a start", async () => {
    const { run, failure, edit, items } = await jobOver([]);
    edit("20", "2)");
    await failure();
    edit("2)", "(2)");
    await run();
    expect(await items()).toEqual([-2, ...range(10, 49).filter((n) => n !== 20)]);
  });

  test.each([
    ["in a part that has completed", "12", "99", /lines 2 to 11 differ, and their records are committed/],
    ["in what a failed part has committed", "21", "99", /lines 12 to 15 differ, and their records are committed/],
    ["in the header", "n", "N", /differs above its first record/],
    ["that takes a line away", "x5\n", "", /it had 41 lines, and has 40/],
    ["that adds a line", "49", "49\n50", /it had 41 lines, and has 42/],
    ["that joins two parts", "29\n30", '"29\n30"', /a record now runs on past line 21/],
  ])("refuses a change %s, and goes on once that is undone", async (_, from, to, message) => {
    const { run, failure, edit, read, write, items } = await jobOver([25]);
    await failure();
    const [content, before] = [read("in.csv"), await items()];
    edit(from, to);
    expect(await failure()).toMatch(new RegExp(`${message.source}.*Restore it`));
    expect(await items()).toEqual(before);
    write("in.csv", content.replace("x5", "25"));
    await run();
    expect(await items()).toEqual(range(10, 49));
  });

  test.each([
    ["ahead of it", "45", /lines 32 to 41 differ, and the job has not ended/],
    ["behind it", "12", /lines 2 to 11 differ, and their records are committed/],
  ])("fails if the file changes %s while it runs", async (_, from, message) => {
    const { failure, edit } = await jobOver([], { onWrite: ([n]) => n === 24 && edit(from, "99") });
    expect(await failure()).toMatch(message);
  });

  test("does not mind a file that is only touched", async () => {
    const { run, path, items } = await jobOver([], { onWrite: () => utimesSync(path("in.csv"), 1, 1) });
    await run();
    expect(await items()).toEqual(range(10, 49));
  });

  test("refuses to read the whole file in each partition", async () => {
    const { failure, items } = await jobOver([], { readerOf: (_parts, _part, whole) => whole });
    expect(await failure()).toMatch(/Each partition would read the whole of .*in.csv/);
    expect(await items()).toEqual([]);
  });
});
