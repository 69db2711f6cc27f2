import { readFileSync } from "node:fs";
import { join } from "node:path";
import { csvReader, csvWriter, field } from "batchwright/files";
import Big from "big.js";
import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { directory, readAll, writeAll } from "./drive.ts";

async function write(items, options = {}, name = "out.csv") {
  const path = join(directory(), name);
  const scope = await writeAll(csvWriter(path, options), [items]);
  return { path, scope, text: readFileSync(path, "utf8") };
}

describe("csvWriter", () => {
  it("quotes only what needs it, and writes null as nothing", async () => {
    const { text } = await write([
      { comma: "a,b", quote: 'say "hi"', newline: "a\nb", empty: "", none: null, plain: "é 語 𠮷" },
    ]);
    expect(text).toBe('comma,quote,newline,empty,none,plain\n"a,b","say ""hi""","a\nb",,,é 語 𠮷\n');
  });

  it("writes any text so that csv-parse and csvReader give it back", async () => {
    const text = fc.oneof(
      fc.string({ unit: "binary" }),
      fc.string({ unit: fc.constantFrom(",", '"', "\n", "\r\n", " ", ";") }),
    );
    const items = fc.sample(fc.record({ a: text, b: text }, { noNullPrototype: true }), { seed: 25, numRuns: 2000 });
    const written = await write(items, { verbatim: true });
    expect(parse(written.text, { columns: true })).toEqual(items);
    expect(await readAll(csvReader(written.path))).toEqual(items);
  });

  it("writes every kind of value exactly", async () => {
    const values = [
      0,
      9,
      10,
      2 ** 31 - 1,
      2 ** 31,
      -1.5,
      1e21,
      1.5e-7,
      2n ** 64n,
      true,
      new Date(1),
      new Big("1e-9"),
      undefined,
    ];
    expect((await write([values], { header: false })).text).toBe(
      "0,9,10,2147483647,2147483648,-1.5,1000000000000000000000,0.00000015,18446744073709551616,true,1970-01-01T00:00:00.001Z,0.000000001,\n",
    );
  });

  it.each([NaN, new Date(NaN), { nested: NaN }, new Set([1]), "\ud83d", "\ude00x"])(
    "refuses %j as the item's fault",
    async (value) => {
      await expect(write([{ id: 1, value }])).rejects.toMatchObject({ code: "VALIDATION_FAILED" });
    },
  );

  it("finds values by key, and loses none silently", async () => {
    expect((await write([{ a: 1, b: 2 }, { b: 4, a: 3 }, { b: 5 }])).text).toBe("a,b\n1,2\n3,4\n,5\n");
    await expect(write([{ a: 1 }, { a: 2, late: 3 }])).rejects.toThrow(/the key "late".*`columns`/);
    expect((await write([{ a: 1, b: 2, c: 3 }], { columns: { c: "Third", a: "First" } })).text).toBe(
      "Third,First\n3,1\n",
    );
  });

  it.each(["custmer", "cusotmer", "costomer", "Customer", "customers"])(
    "refuses %s for customer in columns",
    async (key) => {
      await expect(write([{ id: 1, customer: "Ana" }], { columns: ["id", key] })).rejects.toThrow(
        `names "${key}", which the items lack. Did you mean "customer"?`,
      );
    },
  );

  it("takes a key that only some items have, and reports one that none has", async () => {
    const path = join(directory(), "out.csv");
    const chunks = [[{ id: 1, line1: "a" }], [{ id: 2, line2: "b" }]];
    const { logged } = await writeAll(csvWriter(path, { columns: ["id", "line2", "fax"] }), chunks);
    expect(readFileSync(path, "utf8")).toBe("id,line2,fax\n1,,\n2,b,\n");
    expect(logged.map(({ message }) => message)).toEqual([expect.stringContaining('no item had the key "fax" of')]);
  });

  it("follows its options", async () => {
    const items = [{ a: "x;y", b: 1, c: null }];
    expect((await write(items, {}, "out.tsv")).text).toBe("a\tb\tc\nx;y\t1\t\n");
    expect((await write(items, { quoteAll: true, lineEnd: "\r\n", header: false })).text).toBe('"x;y","1",\r\n');
    const fields = { a: field.text(), b: field.decimal({ scale: 2, column: "Betrag" }) };
    expect((await write(items, { fields, separator: ";", decimalMark: "," })).text).toBe('a;Betrag\n"x;y";1,00\n');
  });

  it("writes other encodings, and refuses a character that they lack", async () => {
    const { path } = await write([{ a: "é€" }], { encoding: "windows-1252" });
    expect([...readFileSync(path)]).toEqual([0x61, 0x0a, 0xe9, 0x80, 0x0a]);
    const wide = await write([{ a: "語" }], { encoding: "utf-16le", bom: true });
    expect(readFileSync(wide.path, "utf16le")).toBe("\uFEFFa\n語\n");
    await expect(write([{ a: "語" }], { encoding: "windows-1252" })).rejects.toThrow(/"語" cannot be written/);
  });

  it("keeps formulas text, leaves numbers alone, and says how many it guarded", async () => {
    const formulas = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "\t=1"];
    const harmless = ["-12.50", "+1 (555) 010-0199", "-1e-7", "-", "a=b"];
    const items = [...formulas, ...harmless].map((value) => ({ value }));
    const { text, path, scope } = await write(items);
    expect(parse(text).flat()).toEqual(["value", ...formulas.map((formula) => `'${formula}`), ...harmless]);
    expect(scope.context.get("guardedFormulas")).toEqual({ [path]: 5 });
    expect(scope.logged[0].message).toMatch(/5 values.*`verbatim: true`/);
    expect(parse((await write(items, { verbatim: true })).text, { columns: true })).toEqual(items);
  });
});
