import { pagedReader } from "batchwright";
import * as files from "batchwright/files";
import { expect, test } from "vitest";

const formats = Object.entries(files).filter(([name]) =>
  /^(copybook|csv|lines|fixedWidth|regex|json|xml|xlsx|parquet)\w*er$/.test(name),
);

test.each(formats)("%s refuses an option that it does not have", (_, make) => {
  expect(() => (make as (path: string, options: object) => unknown)("file", { delimiter: ";" })).toThrow(
    'no option "delimiter"',
  );
});

const input = files.csvReader("in.csv");
const by = [{ text: "id" }];

test.for([
  ["implies", (options) => files.field.decimal({ scale: 2, ...options })],
  ["scale", (options) => files.field.integer(options)],
  ["maxOutput", (options) => files.splitWriter({ by: "id", to: files.csvWriter, ...options })],
  ["descending", (options) => files.mergeReader([input], { by, ...options })],
  ["nulls", (options) => files.matchReader({ left: input, right: input, by, ...options })],
  ["encoding", (options) => files.verbatim("out.csv", options)],
  ["key", (options) => pagedReader(() => ({ items: [], next: null }), options)],
] as const)("the option %s is refused where it would have no effect", ([name, make]) => {
  expect(() => make({ [name]: 1 })).toThrow(`has no option "${name}"`);
});

test.for([
  ["`fields`", () => files.csvReader("in.csv", { columns: ["id"] })],
  ["`fields`", () => files.xlsxReader("in.xlsx", { columns: ["id"] })],
  ["no `schema`", () => files.jsonWriter("out.json", { schema: {} })],
  ["`quote` must be", () => files.csvWriter("out.csv", { quote: "'" })],
] as const)("an option that only the other side of a format heeds is refused with %s", ([words, make]) => {
  expect(make).toThrow(words);
});
