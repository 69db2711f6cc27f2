import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { field, xlsxReader, xlsxWriter } from "batchwright/files";
import { checkReader, checkWriter } from "batchwright/testing";
import Big from "big.js";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { directory, fileWith, readAll, readRestarting, readSome, scopeOf, writeAll } from "./drive.ts";
import { row, shared, styled, workbook, workbookBytes } from "./xlsx-workbooks.ts";

const fields = { id: field.integer(), name: field.text() };
const table = (...ids) => row("id", "name") + ids.map((id) => row(id, `n${id}`)).join("");
const items = (...ids) => ids.map((id) => ({ id, name: `n${id}` }));

async function cells(values, options?) {
  const [item] = await readAll(xlsxReader(await workbook({ S: row(...values) }, options), { header: false }));
  return Object.values(item);
}

describe("xlsxReader", () => {
  it("resumes at any row of any sheet", { tags: "slow" }, async () => {
    const path = await workbook({
      A: table(1, "x", 2),
      Empty: "",
      ".Hidden": table(9),
      B: row("name", "id") + row("n3", 3),
    });
    await checkReader({
      reader: (options) => xlsxReader(path, { fields, sheet: "*", ...options }),
      expected: items(1, 2, 3),
    });
    const open = await xlsxReader(path, { fields, sheet: "A" }).open(undefined, scopeOf());
    expect((await open.read(9)).origin(1)).toEqual({
      source: `${path}[A]`,
      line: 3,
      raw: "x,nx",
      header: "id,name",
      spelling: { separator: ",", columns: {} },
    });
    await open.close();
  });

  it("reads shared, rich and inline text, without the hints on pronunciation", async () => {
    const strings =
      "<si><r><t>bold </t></r><r><t>plain</t></r></si><si><t>東京</t><rPh><t>トウキョウ</t></rPh></si><si/>";
    const values = [shared(0), shared(1), shared(2), "a_x000D_b_x005F_x0041_", ['t="str"', "<f>A1</f><v>result</v>"]];
    expect(await cells(values, { strings })).toEqual(["bold plain", "東京", "a\rb_x0041_", "result"]);
  });

  it("reads numbers as a spreadsheet shows them in full", async () => {
    const stored = ["0.30000000000000004", "1.5E-7", "2.0", "12345678901234567890", "1.2345678901234567E+19"];
    const values = [
      ...stored.map((number) => ["", `<v>${number}</v>`]),
      styled(0, 1234),
      styled(1, 5),
      ['t="b"', "<v>1</v>"],
    ];
    const texts = ["0.3", "0.00000015", "2", "12345678901234567890", "1.23456789012346e+19", "01234", "5", "true"];
    expect(await cells(values, { formats: ["00000", '0.0 "days"'] })).toEqual(texts);
  });

  it("reads dates and times in both date systems", async () => {
    const formats = [14, "[$-409]d\\-mmm\\-yy h:mm AM/PM", "hh:mm:ss.000", "[h]:mm"];
    const values = [
      styled(0, 46053),
      styled(0, 46053.5),
      styled(1, 46053.99999999999),
      styled(2, 0.75),
      styled(3, 1.5),
      styled(0, 1),
    ];
    const times = ["18:00:00", "36:00:00"];
    expect(await cells(values, { formats })).toEqual([
      "2026-01-31",
      "2026-01-31T12:00:00",
      "2026-02-01T00:00:00",
      ...times,
      "1900-01-01",
    ]);
    expect(await cells(values, { formats, is1904: true })).toEqual([
      "2030-02-01",
      "2030-02-01T12:00:00",
      "2030-02-02T00:00:00",
      ...times,
      "1904-01-02",
    ]);
  });

  it("applies a field's spelling to cells of text alone, and reads a missing cell as empty", async () => {
    const typed = {
      sum: field.decimal(),
      day: field.date({ format: "DD.MM.YYYY" }),
      text: field.text(),
      none: field.text().optional(),
    };
    const path = await workbook({ S: row(1.234, styled(0, 46053)) + row("1.234", "31.01.2026") }, { formats: [14] });
    expect(await readAll(xlsxReader(path, { fields: typed, header: false, decimalMark: "," }))).toStrictEqual(
      ["1.234", "1234"].map((sum) => ({ sum, day: "2026-01-31", text: "", none: null })),
    );
  });

  it("finds the header below a title and behind a cover sheet, and asks for `sheet` where two have records", async () => {
    const rows = row("Report") + row(" ") + row(null, "Name ", "ID") + row(null, "n1", 1) + row() + row(null, "n2", 2);
    const path = await workbook({ Cover: row("Hello"), Data: rows, More: table(3) });
    await expect(readAll(xlsxReader(path, { fields }))).rejects.toThrow(
      '"Data", "More" have these columns. Set `sheet`',
    );
    const one = await workbook({ Cover: row("Hello"), Template: table(), Data: rows, Notes: row("Bye") });
    expect(await readAll(xlsxReader(one, { fields }))).toEqual(items(1, 2));
    expect(await readAll(xlsxReader(path, { fields, sheet: [3, "data"] }))).toEqual(items(3, 1, 2));
    expect(await readAll(xlsxReader(path, { sheet: "Data", range: "B3:C4" }))).toEqual([{ Name: "n1", ID: "1" }]);
    await expect(readAll(xlsxReader(path, { sheet: "Data" }))).rejects.toThrow(
      /\[Data\]:1: column B has values.*`range`/,
    );
    await expect(readAll(xlsxReader(path, { sheet: "Nope" }))).rejects.toThrow('It has "Cover", "Data", "More"');
    await expect(readAll(xlsxReader(path, { fields, sheet: "*" }))).rejects.toThrow('has no column "id"');
  });

  it("asks for `sheet` where several have rows and no titles tell which is meant", async () => {
    const covered = await workbook({ Cover: row("Report") + row("January"), Empty: "", Data: table(1) });
    for (const options of [{}, { header: false, fields: { id: field.text() } }])
      await expect(readAll(xlsxReader(covered, options))).rejects.toThrow(/"Cover", "Data" have rows. Set `sheet`/);
    const alone = await workbook({ Before: "", Data: table(1), After: "" });
    expect(await readAll(xlsxReader(alone))).toEqual([{ id: "1", name: "n1" }]);
  });

  it("makes a bad record of a formula with no result, and of a value under no title", async () => {
    const path = await workbook({ S: table(1) + row(2, ["", "<f>A1</f><v/>"]) + row(3, "n3", "stray") + row(4, "n4") });
    expect((await readAll(xlsxReader(path))).map((record) => record.error ?? record.id)).toEqual([
      "1",
      expect.stringContaining("formula with no result"),
      expect.stringContaining("Column C has a value and no title"),
      "4",
    ]);
  });

  it("goes on in a workbook that was saved again with a later row mended, and not with an earlier one changed", async () => {
    const path = await workbook({ S: table(1, 2, "x") });
    const { position } = await readSome(xlsxReader(path, { fields }), undefined, 2);
    for (const rows of [table(1, 7, 3), table(1), table(1, 2, 3).replace(row("id", "name"), row("name", "id"))]) {
      writeFileSync(path, await workbookBytes({ S: rows }));
      await expect(readAll(xlsxReader(path, { fields }), position)).rejects.toMatchObject({ code: "INPUT_CHANGED" });
    }
    writeFileSync(
      path,
      await workbookBytes(
        { S: table(1, 2, 3).replace(/<c t="inlineStr"><is><t>n1.*?<\/c>/, '<c t="s"><v>0</v></c>') },
        { strings: "<si><t>n1</t></si>" },
      ),
    );
    expect(await readAll(xlsxReader(path, { fields }), position)).toEqual(items(3));
  });

  it("reads the same rows whether or not they are in the plain form that has a fast path", async () => {
    const contents = ["/>", "><v>1</v></c>", "><v/></c>", "><f>A1</f></c>", "><v>0</v></c>"].flatMap((rest) =>
      ["", ' s="1"', ' t="s"', ' s="1" t="b"', ' t="str"'].map((kind) => kind + rest),
    );
    const texts = ["é😀", " a\r\nb ", "a_x000D_", "&lt;", '<!-- </row><row r="1"><c r="A1"><v>1</v></c></row> -->x'];
    const cell = fc.constantFrom(...contents, ...texts.map((text) => ` t="inlineStr"><is><t>${text}</t></is></c>`));
    const rows = fc.sample(fc.array(cell, { maxLength: 3 }), { seed: 4, numRuns: 5000 });
    const [plain, other] = await Promise.all(
      ["", " "].map(async (space) => {
        const xml = rows.map(
          (cells, n) =>
            `<row${space} r="${n + 1}" spans="1:3">${cells.map((rest, at) => `<c r="${"ACD"[at]}${n + 1}"${rest}`).join("")}</row>`,
        );
        const path = await workbook(
          { S: xml.join("") },
          { formats: [14], strings: "<si><t>a</t></si><si><t>b</t></si>" },
        );
        return readAll(xlsxReader(path, { header: false }));
      }),
    );
    expect(other.length).toBeGreaterThan(2500);
    expect(plain).toEqual(other);
  });

  it("says what a file is that is not a whole workbook", async () => {
    const whole = await workbookBytes({ S: table(1) }, { level: 0 });
    for (const [content, message] of [
      ["id,name\n", "use csvReader"],
      [Buffer.from("d0cf11e0a1b11ae1", "hex"), "older .xls"],
      [whole.subarray(0, 500), "cut short"],
      [Buffer.from(whole.toString("latin1").replace("n1", "n2"), "latin1"), "checksum is wrong"],
      [await workbookBytes({ S: row(shared(5)) }), "a text that the workbook lacks"],
    ]) {
      await expect(readAll(xlsxReader(fileWith(content, "in.xlsx")))).rejects.toThrow(message);
    }
  });
});

describe("xlsxWriter", () => {
  async function readBack(rows, options?, readOptions?) {
    const path = join(directory(), "out.xlsx");
    await writeAll(xlsxWriter(path, options), rows.length > 0 ? [rows] : []);
    return readAll(xlsxReader(path, readOptions));
  }

  it("leaves the same bytes however it is interrupted", async () => {
    const output = (dir) => readFileSync(join(dir, "a.xlsx"));
    await expect(
      checkWriter({ writer: (dir) => xlsxWriter(join(dir, "a.xlsx")), items: items(1, 22222222, 3), output }),
    ).resolves.toBeUndefined();
  });

  it("keeps any text as it is, whatever it looks like", async () => {
    const unit = fc.constantFrom(...Array.from("=+-@'1.<&\" \t\r\n\0\x1bé😀"), "_x0041_", "_x", "000A");
    const rows = fc.sample(fc.string({ unit }), { seed: 4, numRuns: 2000 }).map((name, id) => ({ id, name }));
    expect(await readBack(rows, {}, { fields })).toEqual(rows);
  });

  it("alters no value that a number or date cell cannot hold", async () => {
    const item = {
      a: 2n ** 64n,
      b: Big("0.12345678901234567891"),
      c: 9007199254740991,
      d: new Date("1850-01-01Z"),
      e: new Date(1500),
      f: false,
    };
    expect(Object.values((await readBack([item]))[0])).toEqual([
      "18446744073709551616",
      "0.12345678901234567891",
      "9007199254740991",
      "1850-01-01T00:00:00.000Z",
      "1970-01-01T00:00:01.5",
      "false",
    ]);
    const at = { at: field.timestamp({ column: "Paid at" }) };
    const rows = ["2026-01-31T10:00:00+02:00", "2026-01-31T10:00:00.123456", "9999-12-31T23:59:59.999"].map((at) => ({
      at,
    }));
    expect(await readBack(rows, { fields: at }, { fields: at })).toEqual(rows);
  });

  it("writes the header alone for no items", async () => {
    expect(await readBack([], { columns: { id: "No." } }, { header: false })).toEqual([{ A: "No." }]);
    expect(await readBack([])).toEqual([]);
  });

  it("takes a misspelt column for a fault of the job, which no skip can pass over", async () => {
    await expect(readBack([{ total: 1 }], { columns: ["totl"] })).rejects.toMatchObject({
      code: "INVALID_JOB_DEFINITION",
      message: expect.stringContaining('Did you mean "total"?'),
    });
  });

  it.each([
    [[{ a: "x".repeat(32_768) }], {}, "32767 characters"],
    [[{ a: 1 }, { b: 2 }], {}, "`columns`"],
    [[{ id: 1.5, name: "" }], { fields }, 'Column "id"'],
  ])("rejects an item that does not fit (%#)", async (rows, options, message) => {
    await expect(readBack(rows, options)).rejects.toMatchObject({
      code: "VALIDATION_FAILED",
      message: expect.stringContaining(message),
    });
  });

  it("fails rather than write more rows than a sheet holds", async () => {
    await expect(readBack(Array(1_048_576).fill({ a: 1 }))).rejects.toThrow(/at most 1048576 rows.*`itemsPerFile`/);
  });
});

it("settles numbers and dates that are text by the rest of their column", async () => {
  const path = join(directory(), "typed.xlsx");
  const typed = [
    { amount: "1.234", day: "01/02/2026" },
    { amount: "12,5", day: "31/01/2026" },
    { amount: "0,5", day: "30/01/2026" },
  ];
  await writeAll(xlsxWriter(path), [typed]);
  expect(await readRestarting(xlsxReader(path, { fields: { amount: field.decimal(), day: field.date() } }))).toEqual([
    { amount: "1234", day: "2026-02-01" },
    { amount: "12.5", day: "2026-01-31" },
    { amount: "0.5", day: "2026-01-30" },
  ]);
});

it.each([
  [undefined, ""],
  [{ a: field.text().optional(), b: field.integer().optional() }, null],
])("an item whose values are all blank comes back from a workbook", async (fields, blank) => {
  const path = join(directory(), "out.xlsx");
  const rows = [
    { a: blank, b: blank },
    { a: "x", b: blank },
    { a: " ", b: blank },
    { a: blank, b: blank },
  ];
  await writeAll(xlsxWriter(path, { fields }), [rows]);
  expect(await readAll(xlsxReader(path, { fields }))).toEqual(rows);
});
