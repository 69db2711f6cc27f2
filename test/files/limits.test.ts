import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { csvReader } from "batchwright/files";
import { describe, expect, it } from "vitest";
import { fileWith, readAll } from "./drive.ts";

const MIB = 1024 * 1024;

/** Reads a file with the built package in a process of its own, and gives the last record or the error. */
async function readApart(path, flags, reader = "csvReader(path)") {
  const script = `
    import { csvReader, field, regexReader } from "batchwright/files";
    const path = process.argv[1];
    let count = 0, last;
    try {
      const open = await ${reader}.open(undefined, { step: {} });
      for (let batch; (batch = await open.read(1000)); await new Promise(setImmediate)) {
        count += batch.records.length;
        last = batch.records.at(-1);
      }
      await open.close();
      console.log(JSON.stringify({ count, last, error: last?.error?.message }));
    } catch (error) {
      console.log(JSON.stringify({ error: error.message }));
    }`;
  const { stdout } = await promisify(execFile)(process.execPath, [...flags, "--input-type=module", "-e", script, path]);
  return JSON.parse(stdout);
}

describe("under a small heap", { tags: "slow", timeout: 60_000 }, () => {
  const small = ["--max-old-space-size=256"];
  const gzipped = (start, filler, mebibytes) => {
    const member = gzipSync(Buffer.alloc(MIB - (MIB % Buffer.byteLength(filler)), filler));
    return fileWith(Buffer.concat([gzipSync(start), ...Array(mebibytes).fill(member)]));
  };

  it.each([
    ["a line without end", "a,b\n1,", "x"],
    ["an open quote over short lines", 'a,b\n1,"', "語\n"],
    ["an open quote over doubled quotes", 'a,b\n1,"', '""\n'],
  ])("refuses %s", async (_, start, filler) => {
    expect((await readApart(gzipped(start, filler, 1000), small)).error).toMatch(
      /:2: .*limit of 16777216 bytes.*`maxRecordSize`/,
    );
  });

  it("refuses a record that never meets the start of the next", async () => {
    const reader = "regexReader(path, { pattern: /(?<all>.*)/s, recordStart: /^#/ })";
    expect((await readApart(gzipped("#\n", "xy\n", 1000), small, reader)).error).toMatch(/:1: .*limit of 500000 lines/);
  });

  it("makes one bad record of millions of values", async () => {
    expect((await readApart(gzipped("a,b\n", "xy,", 15), small)).error).toMatch(/The row has \d{7} values/);
  });

  it("reads a file that is larger than the heap", async () => {
    const path = gzipped("a,b\n", `${"é".repeat(62)},語\n`, 100);
    expect(await readApart(path, ["--max-old-space-size=32"])).toMatchObject({ count: 100 * Math.floor(MIB / 129) });
  });
});

it("reads a record up to maxRecordSize, and no larger", async () => {
  const path = fileWith(`a\n${"x".repeat(100)}\n${"y".repeat(200)}\n`);
  expect(await readAll(csvReader(path, { maxRecordSize: 200 }))).toHaveLength(2);
  await expect(readAll(csvReader(path, { maxRecordSize: 190 }))).rejects.toThrow(/:3: .*`maxRecordSize`/);
});

it("gives the same items where code may not be generated", async () => {
  const path = fileWith("id,__proto__,day\n1,x,31.01.2026\n");
  const reader = 'csvReader(path, { fields: { day: field.date(), ["__proto__"]: field.text(), id: field.integer() } })';
  const plain = await readApart(path, ["--disallow-code-generation-from-strings"], reader);
  expect(JSON.stringify(plain.last)).toBe('{"day":"2026-01-31","__proto__":"x","id":1}');
  expect(await readApart(path, [], reader)).toEqual(plain);
});
