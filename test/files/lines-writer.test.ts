import { join } from "node:path";
import { linesWriter } from "batchwright/files";
import { checkWriter } from "batchwright/testing";
import { expect, test } from "vitest";
import { directory, writeAll } from "./drive.ts";

test.each([
  [{}, 'one\n\n"é", =3\n'],
  [{ header: "Report\n------", footer: "End", lineEnd: "\r\n" }, 'Report\r\n------\r\none\r\n\r\n"é", =3\r\nEnd\r\n'],
])("each string is a line as it stands, over any restart, with %j", async (options, content) => {
  const writer = (folder) => linesWriter(join(folder, "out.txt"), options);
  const check = checkWriter({ writer, items: ["one", "", '"é", =3'], expected: { "out.txt": content } });
  await expect(check).resolves.toBeUndefined();
});

test.each([
  ["two\nlines", /holds a line end/],
  [{ n: 1 }, /from a string/],
])("%j is no line", async (item, message) => {
  await expect(writeAll(linesWriter(join(directory(), "out.txt")), [[item]])).rejects.toThrow(message);
});
