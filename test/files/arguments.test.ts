import { Readable } from "node:stream";
import { JobDefinitionError } from "batchwright";
import * as files from "batchwright/files";
import * as sql from "batchwright/sql";
import { expect, it } from "vitest";

const stream = Readable.from([]);
const fields = { n: files.field.text({ width: 1 }) };
const needs = {
  regexReader: { pattern: /(?<n>.)/ },
  xmlReader: { element: "o" },
  fixedWidthReader: { fields },
  fixedWidthWriter: { fields },
};
const makers = Object.entries({ ...files, ...sql }).filter(([name]) =>
  /(Reader|Writer|Step)$|^(each|key[A-Z]|verbatim|checkFile|fileParts|mergedOutput|atLeastOnce|evenSplit)/.test(name),
);

it.each(makers)("%s refuses a stream, a list of them or nothing as its first argument", (name, make) => {
  for (const given of [stream, [stream], undefined])
    expect(() => make(given, needs[name] ?? {})).toThrow(JobDefinitionError);
});

it.each(makers.filter(([name]) => /Writer$|^(table|claiming|indicator)Reader$/.test(name)))(
  "%s refuses a list of names",
  (name, make) => expect(() => make(["a", "b"], needs[name] ?? {})).toThrow(JobDefinitionError),
);

it.each([
  ["csvReader", { fields: ["a", "b"] }],
  ["csvReader", { separator: [",", ";"] }],
  ["csvWriter", { encoding: ["utf-8"] }],
  ["csvWriter", null],
  ["jsonReader", { at: stream }],
  ["xmlReader", { element: "o", arrays: "line" }],
  ["xmlWriter", { root: ["a", "b"] }],
  ["xmlWriter", { element: ["a", "b"] }],
  ["xlsxReader", { range: ["A1", "B2"] }],
  ["xlsxWriter", { sheet: ["a", "b"] }],
])("%s refuses options of the wrong type (%#)", (name, options) => {
  expect(() => Reflect.get(files, name)("out", options)).toThrow(JobDefinitionError);
});
