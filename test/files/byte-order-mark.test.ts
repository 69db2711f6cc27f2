import { csvReader, field, fixedWidthReader, jsonLinesReader, jsonReader } from "batchwright/files";
import { expect, test } from "vitest";
import { fileWith, readAll } from "./drive.ts";

test.each([
  ["CSV", csvReader, "name\né\n", { encoding: "windows-1251" }],
  ["JSON Lines", jsonLinesReader, '"é"\n', { encoding: "windows-1252" }],
  ["JSON", jsonReader, '["é"]', { encoding: "macintosh" }],
  ["fixed width", fixedWidthReader, "éaéaéa", { encoding: "windows-1252", fields: { a: field.text({ width: 2 }) } }],
])("%s that is marked as UTF-8 is not read in another encoding", async (_, readerOf, text, options) => {
  await expect(readAll(readerOf(fileWith(`\uFEFF${text}`), options))).rejects.toThrow(/:1: .*says that it is UTF-8/);
});
