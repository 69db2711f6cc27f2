import { chmodSync, readFileSync, statSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { iterableReader, lateBound, partitioned, step } from "batchwright";
import {
  csvWriter,
  field,
  fixedWidthWriter,
  jsonLinesWriter,
  jsonWriter,
  linesWriter,
  mergedOutput,
  total,
  xlsxWriter,
  xmlWriter,
} from "batchwright/files";
import { describe, expect, test } from "vitest";
import { testSteps } from "../steps/run-steps.ts";

const writing = (shares, writer, name = "parts") =>
  partitioned(name, {
    by: () => Object.fromEntries(shares.map((items, at) => [`p${at + 1}`, items])),
    workers: 3,
    step: (items) =>
      step(`${name}.part`, { chunkSize: 2 })
        .read(iterableReader(() => items))
        .write(writer),
  });

function merging(shares, writer) {
  const output = mergedOutput(writer);
  return [writing(shares, output.part), output.merge("merge")];
}

const item = (n) => ({ n, "名\n前": `表,${n}` });
const plain = (n) => ({ n });
const fields = { n: field.integer({ width: 3 }) };
const [headerRecord, trailer] = ["H", "T"].map((prefix) => ({ prefix, fields: {} }));

describe.each([
  ["CSV", csvWriter, {}, item],
  ["CSV in UTF-16 with a BOM", csvWriter, { encoding: "utf-16le", bom: true, columns: ["n"], lineEnd: "\r\n" }, item],
  ["CSV in Shift_JIS and gzip", csvWriter, { encoding: "shift_jis", gzip: true }, item],
  ["fixed width between control records", fixedWidthWriter, { fields, headerRecord, trailer }, plain],
  ["JSON", jsonWriter, { at: "data.items", gzip: true }, item],
  ["JSON Lines", jsonLinesWriter, {}, item],
  ["XML", xmlWriter, {}, plain],
  ["lines", linesWriter, { header: "1", footer: "end" }, String],
])("merged %s", (_, writerOf, options, itemOf) => {
  test.each([
    ["some partitions are empty", [[], [1, 2, 3], [], [4], [5, 6], []]],
    ["all are empty", [[], []]],
    ["there are none", []],
  ])("is what one step writes, where %s", async (_, numbers) => {
    const { run, path, names } = await testSteps();
    const shares = numbers.map((share) => share.map(itemOf));
    const whole = step("whole")
      .read(iterableReader(() => shares.flat()))
      .write(writerOf(path("whole"), options));
    await run(whole, ...merging(shares, writerOf(path("merged"), options)));
    const bytesOf = (name) =>
      (options.gzip ? gunzipSync(readFileSync(path(name))) : readFileSync(path(name))).toString("latin1");
    expect(bytesOf("merged")).toBe(bytesOf("whole"));
    expect(names()).toEqual(["merged", "whole"]);
  });
});

test("partitions whose columns differ are not merged", async () => {
  const { failure, path, names } = await testSteps();
  const steps = merging([[{ a: 1, b: 2 }], [{ b: 2, a: 1 }]], csvWriter(path("out.csv")));
  expect(await failure(...steps)).toMatch(/partitions 1 and 2 wrote different headers/);
  expect(names()).not.toContain("out.csv");
});

test("a part that has changed is not merged", async () => {
  const { failure, path, names, write } = await testSteps();
  const [parts, merge] = merging([[plain(1)], [plain(2)]], csvWriter(path("out.csv")));
  const damage = step("damage")
    .read(iterableReader(() => [0]))
    .write(() => write(names().at(-1), "n\n3\n"));
  expect(await failure(parts, damage, merge)).toMatch(/parts.2, which is missing or has changed/);
  expect(names()).not.toContain("out.csv");
});

test("a file in the way is refused before any work, and one that is replaced stays private", async () => {
  const { run, failure, path, read, names } = await testSteps({ "out.csv": "old" });
  chmodSync(path("out.csv"), 0o600);
  expect(await failure(...merging([[plain(1)]], csvWriter(path("out.csv"))))).toMatch(/partitions failed.*exists/s);
  const [parts, merge] = merging([[plain(1)]], csvWriter(path("out.csv"), { overwrite: true }));
  const modes = [];
  const look = (name) => modes.push(statSync(path(name)).mode & 0o777);
  await run(
    parts,
    step("look")
      .read(iterableReader(() => [names()[0]]))
      .write(([name]) => look(name)),
    merge,
  );
  look("out.csv");
  expect([read("out.csv"), modes]).toEqual(["n\n1\n", [0o700, 0o600]]);
});

test("two partitioned steps cannot write one output", async () => {
  const { failure, path } = await testSteps();
  const { part } = mergedOutput(csvWriter(path("out.csv")));
  const steps = ["one", "two"].map((name) => writing([[plain(1)]], part, name));
  expect(await failure(...steps)).toMatch(/write the same part of .*out.csv/);
});

test.each([
  ["given outright", (writer) => writer],
  ["bound late", (writer) => lateBound(() => writer)],
])("two partitions cannot write to one path that is %s, even with overwrite", async (_, wrap) => {
  const { failure, path } = await testSteps();
  const writer = wrap(csvWriter(path("out.csv"), { overwrite: true }));
  expect(await failure(writing([[plain(1)], [plain(2)]], writer))).toMatch(/"p1" and "p2" both write .*out.csv/);
});

test.each([
  ["a workbook", xlsxWriter("out.xlsx"), /cannot be joined/],
  ["files that roll over", csvWriter("out-{n}.csv", { itemsPerFile: 5 }), /itemsPerFile/],
  [
    "control totals",
    csvWriter("out.csv", { trailer: { prefix: "T", fields, totals: { n: total.count() } } }),
    /totals/,
  ],
  ["unnamed columns", csvWriter("out.csv", { header: false }), /`columns`/],
  ["what is no file", () => {}, /takes a file writer/],
])("%s cannot be merged", (_, writer, message) => {
  expect(() => mergedOutput(writer)).toThrow(message);
});
