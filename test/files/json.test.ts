import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { decimal } from "batchwright";
import { jsonLinesReader, jsonLinesWriter, jsonReader, jsonWriter } from "batchwright/files";
import { checkReader, checkWriter } from "batchwright/testing";
import Big from "big.js";
import fc from "fast-check";
import iconv from "iconv-lite";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { directory, fileWith, readAll, readRestarting, readSome, writeAll } from "./drive.ts";

const read = (content, options?) => readAll(jsonReader(fileWith(content, "in.json"), options));
const readLines = (content, options?) => readAll(jsonLinesReader(fileWith(content, "in.jsonl"), options));

async function written(writer, items, options?) {
  const path = join(directory(), "out.json");
  await writeAll(writer(path, options), items.length > 0 ? [items] : []);
  return readFileSync(path, "utf8");
}

const ITEMS = [{ text: 'a "]}, \\', nested: [{ a: [] }] }, "語ソ", null, 1.5, [2]];

describe("jsonReader", () => {
  const document = JSON.stringify(
    { other: { list: [1, "]"] }, data: { count: 5, list: ITEMS, next: {} }, z: 1 },
    null,
    1,
  );

  it.each([
    ["UTF-8 with a BOM and CRLF", `\uFEFF${document.replaceAll("\n", "\r\n")}`, undefined],
    ["gzip", gzipSync(document), undefined],
    ["UTF-16", Buffer.from(`\uFEFF${document}`, "utf16le"), "utf-16le"],
    ["Shift JIS, where a character can end in the byte of a backslash", iconv.encode(document, "sjis"), "shift_jis"],
  ])("resumes anywhere in %s", async (_, content, encoding) => {
    const path = fileWith(content, "in.json");
    const reader = (options) => jsonReader(path, { at: "data.list", encoding, ...options });
    await expect(checkReader({ reader, expected: ITEMS })).resolves.toBeUndefined();
  });

  it("agrees with JSON.parse on any array, and on which cut or spliced texts are whole", { tags: "slow" }, async () => {
    const path = fileWith("", "in.json");
    const cases = fc.tuple(
      fc.array(fc.jsonValue({ stringUnit: "binary" })),
      fc.nat(2),
      fc.integer({ min: 1, max: 40 }),
      fc.nat(),
      fc.nat(3),
    );
    await fc.assert(
      fc.asyncProperty(cases, async ([items, indent, bufferSize, at, cut]) => {
        const whole = Array.from(JSON.stringify(items, null, indent));
        const text = whole.toSpliced(at % whole.length, cut).join("");
        writeFileSync(path, text);
        const records = await readAll(jsonReader(path, { bufferSize, numbersAsText: cut > 0 })).catch((error) => {
          expect(error.code).toBe("FILE_MALFORMED");
          return undefined;
        });
        const parsed = await Promise.resolve(text.replace(/(?<!^\[\s*),(\s*\]\s*)$/, "$1"))
          .then(JSON.parse)
          .catch(() => undefined);
        const isClean = records !== undefined && !records.some((record) => record?.error && record.line);
        expect(isClean).toBe(Array.isArray(parsed));
        if (isClean) expect(records).toHaveLength(parsed.length);
        if (cut === 0)
          expect(JSON.stringify(records, (_, value) => (typeof value === "bigint" ? Number(value) : value))).toBe(
            JSON.stringify(items),
          );
      }),
      { seed: 4, numRuns: 400 },
    );
  });

  it("loses only the record that is bad, and names its line", async () => {
    expect(
      await read('[\n{"a": 1},\n{"a":\n None},\n{"a": "x"},\n{"a": 2},\n]', { schema: z.object({ a: z.number() }) }),
    ).toEqual([
      { a: 1 },
      { error: expect.stringContaining("not valid JSON"), line: 3, raw: '{"a":\n None}' },
      { error: expect.stringMatching(/^a: /), line: 5, raw: '{"a": "x"}' },
      { a: 2 },
    ]);
  });

  it.each([
    ["", {}, /:1: the file is empty/],
    ['[1,\n{"a": 2', {}, /:2: .*cut short/],
    ['[1,\n{"a": "x},\n3]', {}, /:2: a string is not closed/],
    ['[1,\n{"a": [1}]', {}, /:2: the brackets .* do not match/],
    ['{"a": [1]}', {}, /Set `at`/],
    ["[1]\n[2]", {}, /:2: more follows.*jsonLinesReader/],
    ['{"a": [1], "b": 2}', { at: "c" }, /no key "c". It has "a", "b"/],
    ['{"a": null}', { at: "a" }, /"a" starts with "n", so it is no array/],
    ['{"a": [1], "a": [2]}', { at: "a" }, /"a" is there twice/],
    ['{"a": [1], "b": ', { at: "a" }, /cut short/],
    [Buffer.from('[\n"é"]', "latin1"), {}, /:2: .*`encoding`/],
    [Buffer.from("[1]", "utf16le"), {}, /:1: .*`encoding`/],
    ["[1,\n[[[2]]]]", { maxDepth: 2 }, /:2: .*`maxDepth`/],
    ['[1,\n"0123456789"]', { maxRecordSize: 10 }, /:2: .*`maxRecordSize`/],
  ])("refuses %j", async (content, options, message) => {
    await expect(read(content, options)).rejects.toThrow(message);
  });

  it("passes over a value beside the array that is larger than a record may be", async () => {
    expect(await read(`{"a.b": "${"x".repeat(200_000)}", "c.d": [1]}`, { at: ["c.d"], maxRecordSize: 10 })).toEqual([
      1,
    ]);
  });

  it("takes a mended tail, and refuses a change in what it consumed or an addition after the end", async () => {
    const path = fileWith("[1,2,{", "in.json");
    const { position } = await readSome(jsonReader(path), undefined, 2);
    writeFileSync(path, "[1,7,3]");
    await expect(readAll(jsonReader(path), position)).rejects.toMatchObject({ code: "INPUT_CHANGED" });
    writeFileSync(path, "[1,2,3]");
    const end = await readSome(jsonReader(path), position, 9);
    expect(end.records).toEqual([3]);
    appendFileSync(path, "[4]");
    await expect(readAll(jsonReader(path), end.position)).rejects.toThrow("more follows");
  });
});

describe("jsonLinesReader", () => {
  it("resumes anywhere, over empty lines and a bad one", async () => {
    const path = fileWith(`\uFEFF${ITEMS.map((item) => JSON.stringify(item)).join("\r\n\r\n")}\n{"cut`, "in.jsonl");
    await checkReader({ reader: (options) => jsonLinesReader(path, options), expected: ITEMS });
    expect((await readRestarting(jsonLinesReader(path))).at(-1)).toMatchObject({ line: 10, raw: '{"cut' });
  });

  it.each(['[\n{"a":1}\n]', '[{"a":1},{"a":2}]', '[{"a":1},\n{"a":2}]', '{\n"a": 1\n}'])(
    "refuses the document %j",
    async (text) => {
      await expect(readLines(text)).rejects.toThrow("Use jsonReader");
    },
  );

  it("takes lines that are arrays of objects", async () => {
    expect(await readLines('[{"a":1}]\n[{"a":2}]\n')).toEqual([[{ a: 1 }], [{ a: 2 }]]);
  });
});

describe("numbers", () => {
  const text =
    '{"__proto__":9007199254740993,"b":[0.10000000000000000001,-1e400,1e-400],"c":[9007199254740991,0.30000000000000004,6.02e23]}';

  it("are numbers where that is exact, and otherwise bigint or Decimal", async () => {
    for (const [item] of [await read(`[${text}]`), await readLines(text)]) {
      expect(Object.entries(item)).toEqual([
        ["__proto__", 9007199254740993n],
        ["b", ["0.10000000000000000001", "-1e400", "1e-400"].map(decimal)],
        ["c", [9007199254740991, 0.30000000000000004, 6.02e23]],
      ]);
    }
    expect(await readLines("1e-400\n1234567.8901234567891")).toEqual(["1e-400", "1234567.8901234567891"].map(decimal));
  });

  it("keep their spelling with numbersAsText", async () => {
    expect(await read("[12.50, [1]]", { numbersAsText: true })).toEqual(["12.50", ["1"]]);
  });

  it("are bad records where writing them out would take without end", async () => {
    expect(await read("[1e999999999, 1]")).toMatchObject([{ error: expect.stringContaining("1000 digits") }, 1]);
  });

  it("are written with every digit", async () => {
    const item = { a: [2n ** 64n, Big("0.10000000000000000001")], b: new Date(0), c: Buffer.from("hi"), d: undefined };
    expect(await written(jsonLinesWriter, [item])).toBe(
      '{"a":[18446744073709551616,0.10000000000000000001],"b":"1970-01-01T00:00:00.000Z","c":"aGk="}\n',
    );
  });
});

describe("the writers", () => {
  it.each([
    ["out.json", (path) => jsonWriter(path, { at: "data.list" }), '{"data":{"list":[\n1,\n"é",\n{}\n]}}\n'],
    ["out.jsonl.gz", jsonLinesWriter, '1\n"é"\n{}\n'],
  ])("leave the same %s however they are interrupted", async (name, writer, content) => {
    const check = checkWriter({
      writer: (dir) => writer(join(dir, name)),
      items: [1, "é", {}],
      expected: { [name]: content },
    });
    await expect(check).resolves.toBeUndefined();
  });

  it.each([[{ a: "},{" }], [{ a: [{}, {}] }], [{ a: 1 }], ["},{"]])(
    "put %j on a line of its own among objects",
    async (item) => {
      const items = [{}, item, { b: 2 }];
      expect(await written(jsonLinesWriter, items)).toBe(items.map((each) => `${JSON.stringify(each)}\n`).join(""));
    },
  );

  it("write an empty array for no items", async () => {
    expect(await written(jsonWriter, [])).toBe("[]\n");
  });

  const cycle = { self: {} };
  cycle.self = cycle;
  it.each([[NaN], [new Map([[1, 2]])], [new Date(NaN)], [() => 1], [cycle]])(
    "refuse %s, which JSON would lose",
    async (value) => {
      await expect(written(jsonWriter, [{ a: [value] }])).rejects.toMatchObject({ code: "VALIDATION_FAILED" });
    },
  );
});
