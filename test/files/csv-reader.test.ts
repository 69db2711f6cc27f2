import { csvReader, field } from "batchwright/files";
import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { writeFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { fileWith, readAll, readRestarting, readSome } from "./drive.ts";

const fields = { id: field.integer(), fullName: field.text(), amount: field.decimal({ scale: 2 }) };
const clean = [
  { id: 1, fullName: "Ana", amount: "1234.50" },
  { id: 2, fullName: "Bo", amount: "7.00" },
];
const read = (text, options?) => readAll(csvReader(fileWith(text), options));

describe("CSV as people save it", () => {
  it.each(
    Object.entries({
      plain: "id,fullName,amount\n1,Ana,1234.50\n2,Bo,7.00\n",
      "semicolons and decimal commas": "id;fullName;amount\r\n1;Ana;1.234,50\r\n2;Bo;7\r\n",
      tabs: "id\tfullName\tamount\n1\tAna\t1,234.50\n2\tBo\t7",
      pipes: "id|fullName|amount\n1|Ana|1234.5\n2|Bo|7\n",
      "a BOM and every value quoted": '\uFEFF"id","fullName","amount"\n"1","Ana","1,234.50"\n"2","Bo","7"\n',
      "mixed line ends": "id,fullName,amount\r\n1,Ana,1234.5\n2,Bo,7\r\r\n",
      "carriage returns alone": "id,fullName,amount\r1,Ana,1234.5\r2,Bo,7\r",
      "a title": 'Sales, by "id"\nid;;\n\nid;fullName;amount\n1;Ana;1234,5\n2;Bo;7\n',
      "a title with an open quote": '"Sales report\nid,fullName,amount\n1,Ana,1234.5\n2,Bo,7\n',
      "a separator line": "sep=~\nid~fullName~amount\n1~Ana~1234.5\n2~Bo~7\n",
      "a quoted separator line": '"sep=~"\nid~fullName~amount\n1~Ana~1234.5\n2~Bo~7\n',
      "empty rows": "\n,,\nid,fullName,amount\n\n1,Ana,1234.5\n,,\n  \n2,Bo,7\n\n\n",
      "other titles in another order": " Amount ,extra,Full Name,ID\n1234.5,x,Ana,1\n7,y,Bo,2\n",
      "spaces after the separators": 'id, fullName, amount\n1, Ana, "1,234.50"\n2, Bo, 7\n',
      "aligned columns": "id | fullName | amount\n1  | Ana      | 1234.5\n2  | Bo       |      7\n",
      "empty columns at both sides": ",id,fullName,amount,,\n,1,Ana,1234.5,,\n,2,Bo,7\n",
      "a separator after each row": "id,fullName,amount\n1,Ana,1234.5,\n2,Bo,7,\n",
      "two files joined": "\uFEFFid,fullName,amount\n1,Ana,1234.5\n\uFEFFid,fullName,amount\n2,Bo,7\n",
      "a control-Z": "id,fullName,amount\r\n1,Ana,1234.5\r\n2,Bo,7\r\n\x1a",
    }),
  )("reads %s like the clean file, from any restart", async (_, text) => {
    const path = fileWith(text);
    expect(await readAll(csvReader(path, { fields }))).toEqual(clean);
    expect(await readRestarting(csvReader(path, { fields, bufferSize: 3 }))).toEqual(clean);
  });

  it("gives strings under the titles when there are no fields", async () => {
    expect(await read('a;"b, c";__proto__\n1,5; x ;\n')).toEqual([
      JSON.parse('{"a":"1,5","b, c":" x ","__proto__":""}'),
    ]);
    expect(await read("")).toEqual([]);
    expect(await read("a,b\n")).toEqual([]);
  });

  it("maps by position without a header", async () => {
    expect(await read("1;Ana;1234,5\n2;Bo;7\n", { fields, header: false })).toEqual(clean);
  });

  it("passes over skipLines and what ignore matches", async () => {
    expect(await read("Report\n# about\na,b\n# note\n1,2\n", { skipLines: 1, ignore: /^#/g })).toEqual([
      { a: "1", b: "2" },
    ]);
  });

  it("asks for the separator where a comma and another fit every row", async () => {
    const text = "Name;Betrag, EUR\nAna;2,50\nBo;4,00\n";
    await expect(read(text)).rejects.toThrow(/both "," and ";".*`separator`/);
    expect((await read(text, { separator: ";" }))[0]).toEqual({ Name: "Ana", "Betrag, EUR": "2,50" });
    expect(await read('"a;b",c\n"1;2",3\n')).toEqual([{ "a;b": "1;2", c: "3" }]);
  });

  it("names the separator where a file of one column has decimal commas", async () => {
    expect((await read("amount\n1,5\n", { fields: { amount: field.decimal() } }))[0].error).toMatch(/`separator`/);
  });

  it("says that a workbook is one", async () => {
    await expect(read(Buffer.from("PK\x03\x04\x14\0\xff", "latin1"))).rejects.toThrow(/zip archive.*xlsxReader/);
  });

  it("takes quotes as text with quote: false", async () => {
    expect(await read('a\tb\n"x\t2\n', { quote: false })).toEqual([{ a: '"x', b: "2" }]);
  });

  it("gives a schema's output, and what it refuses as unreadable", async () => {
    const schema = z.object({ n: z.coerce.number().refine(async (n) => n > 0, "too small") });
    expect(await read("n\n1\n0\n", { schema })).toEqual([{ n: 1 }, { error: "n: too small", line: 3, raw: "0" }]);
  });

  it.each([
    ["id;n\n1;1.234\n2;5\n", /ambiguous.*`decimalMark`/],
    ["id\tn\n1\t1.234\n2\t5,5\n3\t5.5\n", /ambiguous.*`decimalMark`/],
    ["n\tunread\n12.500\t3,50\n", /ambiguous.*`decimalMark`/],
    ["id,n\n1,1.234\n", /^1.234$/],
    ["id;n\n1;1.234\n2;5.5\n", /ambiguous.*`decimalMark`/],
    ["id;n\n1;1.234\n2;5.5\n3;6.5\n", /^1.234$/],
  ])("doubts a point only where the file gives reason: %j", async (text, expected) => {
    const [first] = await read(text, { fields: { n: field.decimal() } });
    expect(first.error ?? first.n).toMatch(expected);
  });

  it.each([
    ["date", ["01/02/2026", "31/01/2026", "30/04/2026"], ["2026-02-01", "2026-01-31", "2026-04-30"]],
    [
      "timestamp",
      ["1/31/2026 8:00", "1/2/2026 9:00", "1/13/2026"],
      ["2026-01-31T08:00:00", "2026-01-02T09:00:00", "2026-01-13T00:00:00"],
    ],
    ["decimal", ["1.234", "5,5", "1,234", "0,25"], ["1234", "5.5", "1.234", "0.25"]],
    ["decimal", ["1,234.50", "1,234", "7.5"], ["1234.50", "1234", "7.5"]],
    ["integer", ["1,234", "1,234,567", "2,000,000"], [1234, 1234567, 2000000]],
  ])("settles an ambiguous %s by the rest of its column, from any restart: %j", async (type, cells, values) => {
    const path = fileWith(`Title\nid;n\n${cells.map((cell) => `1;${cell}\n`).join("")}`);
    const reader = csvReader(path, { fields: { id: field.integer(), n: field[type]() } });
    expect((await readAll(reader)).map(({ n }) => n)).toEqual(values);
    expect((await readRestarting(reader)).map(({ n }) => n)).toEqual(values);
  });

  it("settles a whole number by the file's decimals", async () => {
    const options = { fields: { n: field.integer(), price: field.decimal() } };
    expect(await read("n;price\n1.000;2,50\n7;3,50\n", options)).toEqual([
      { n: 1000, price: "2.50" },
      { n: 7, price: "3.50" },
    ]);
  });

  it.each([
    ["date", ["01/02/2026", "31/01/2026", "01/31/2026"]],
    ["date", ["01/02/2026", "41/01/2026"]],
    ["date", ["01/02/2026", "31/01/2026"]],
    ["decimal", ["1,234", "12,50"]],
    ["date", ["01/02/26", "31/01/2026"]],
    ["decimal", ["1,234", "1,2,3"]],
    ["integer", ["1,000", "1,23"]],
  ])("settles no %s by one value, or by values that disagree or are mistyped: %j", async (type, cells) => {
    const [first] = await read(`id;n\n${cells.map((cell) => `1;${cell}\n`).join("")}`, {
      fields: { n: field[type]() },
    });
    expect(first.error).toMatch(/ambiguous/);
  });

  it("refuses a later value that is spelled otherwise than the first rows", async () => {
    const text = `n;day\n${"5,5;31/01/2026\n".repeat(1000)}5.5;31/01/2026\n5,5;01/31/2026\n`;
    const records = await read(text, { fields: { n: field.decimal(), day: field.date() } });
    expect(records.slice(1000).map(({ error }) => error)).toEqual([
      expect.stringMatching(/decimal mark ","/),
      expect.stringMatching(/order MDY/),
    ]);
  });

  it("keeps its decisions when the unread part is mended", async () => {
    const path = fileWith("a;b,c\n1;2,3\n4;5\n");
    const { records, position } = await readSome(csvReader(path), undefined, 1);
    writeFileSync(path, "a;b,c\n1;2,3\n4;5,6\n");
    expect([...records, ...(await readAll(csvReader(path), position))]).toEqual([
      { a: "1", "b,c": "2,3" },
      { a: "4", "b,c": "5,6" },
    ]);
  });

  it.each([
    ["id,name,amount\n1,a,2\n", { fields }, /:1: the header has no column "fullName". It has "id", "name", "amount"/],
    ["id,full name,Full_Name,amount\n", { fields }, /more than one column "fullName"/],
    ["a,b,a\n1,2,3\n", {}, /more than one column "a"/],
    ["Report\na;b\n1;2\n", {}, /`skipLines`/],
    ["Report,,\na,b,c\n1,2,3\n", {}, /`skipLines`/],
  ])("refuses the header of %j", async (text, options, reason) => {
    await expect(read(text, options)).rejects.toThrow(reason);
  });
});

describe("a malformed record", () => {
  it.each([
    ["2,Bo,seven", /^Column "amount": "seven" is not a number/],
    ["2,Bo,", /^Column "amount": The value is empty.*optional/],
    ["2,Bo,N/A", /`nulls`/],
    ["2,Bo", /has 2 values where the header has 3/],
    ["2,Bo,7,8", /has 4 values where the header has 3/],
    ['2,"Bo"b,7', /quote is out of place/],
    ['2,"Bo,7', /quote is out of place/],
    ['2,Bo,"7', /quote is out of place/],
    ['2,"B\no",seven', /not a number/],
    ['2,"B\no",7,8', /has 4 values/],
  ])("costs only itself: %j", async (bad, reason) => {
    for (const after of ["", "5,Eve,1\n"]) {
      const path = fileWith(`id,fullName,amount\n1,Ana,1\n${bad}\n${after}3,"C,\ny",3\n4,5" nail,4\n`);
      const records = await readAll(csvReader(path, { fields }));
      expect(records.map(({ id }) => id)).toEqual(after ? [1, undefined, 5, 3, 4] : [1, undefined, 3, 4]);
      expect(records[1]).toEqual({ error: expect.stringMatching(reason), line: 3, raw: bad });
      expect(await readRestarting(csvReader(path, { fields, bufferSize: 2 }))).toEqual(records);
    }
  });

  it("fails the step, naming the line, if its quote is never closed", async () => {
    await expect(read('a,b\n"1\n",2\n3,"x\n4,y\n')).rejects.toThrow(/:4: a quote in this record is never closed/);
  });
});

describe("framing, against csv-parse", { tags: "slow" }, () => {
  const columns = { a: field.text(), b: field.text(), c: field.text() };
  const textOf = (units, maxLength) => fc.string({ unit: fc.constantFrom(...units), maxLength, size: "max" });
  const oracle = (text) =>
    parse(text, { columns: ["a", "b", "c"], skip_empty_lines: true, record_delimiter: ["\r\n", "\n"] });
  const bufferSizes = fc.constantFrom(1, 2, 3, 5, 7, undefined);

  it("agrees on well-formed files", async () => {
    const cell = fc.tuple(textOf(["x", "é", "語", "𠮷", " ", ",", ";", '"', "\n", "\r\n"], 5), fc.boolean());
    const spell = ([text, isQuoted]) => (isQuoted || /[",\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
    const row = fc
      .array(cell, { minLength: 3, maxLength: 3 })
      .map((cells) => cells.map(spell).join(","))
      .filter((line) => /[^ ,]/.test(line));
    const file = fc
      .array(fc.tuple(row, fc.constantFrom("\n", "\r\n", "\n\n")), { maxLength: 6 })
      .map((rows) => rows.flat());
    const path = fileWith("");
    await fc.assert(
      fc.asyncProperty(file, fc.boolean(), bufferSizes, async (pieces, isEnded, bufferSize) => {
        const text = (isEnded ? pieces : pieces.slice(0, -1)).join("");
        writeFileSync(path, text);
        const reader = csvReader(path, { fields: columns, header: false, separator: ",", bufferSize });
        expect(await readAll(reader)).toEqual(oracle(text));
      }),
      { seed: 4180, numRuns: 400 },
    );
  });

  it("agrees on noise wherever csv-parse reads it, and with itself after any restart", async () => {
    const path = fileWith("");
    const outcome = (reading) =>
      reading.catch((error) => (error.code === "FILE_MALFORMED" ? error.message : Promise.reject(error)));
    let compared = 0;
    await fc.assert(
      fc.asyncProperty(
        textOf(["x", "x,y,", "x,y,z\n", ",", '"', '""', '"é"', " ", "\n", "\r\n"], 9),
        bufferSizes,
        async (text, bufferSize) => {
          writeFileSync(path, text);
          const options = { fields: columns, header: false, separator: "," };
          const records = await outcome(readAll(csvReader(path, options)));
          expect(await outcome(readRestarting(csvReader(path, { ...options, bufferSize })))).toEqual(records);
          const expected = await (async () => oracle(text))().catch(() => undefined);
          if (!expected || /^ *, *, *\r?$/m.test(text)) return;
          compared++;
          expect(records).toEqual(expected);
        },
      ),
      { seed: 4180, numRuns: 1000 },
    );
    expect(compared).toBeGreaterThan(100);
  }, 60_000);
});

describe("CSV without fields", () => {
  const table = "id,name,day\n1,Ana,2026-01-31\n2,Bo,2026-02-01\n";
  const read = (text, options?) => readAll(csvReader(fileWith(text), options));

  it("passes over the header where it stands again", async () => {
    expect((await read(`${table}\uFEFF${table}`)).map(({ id }) => id)).toEqual(["1", "2", "1", "2"]);
  });

  it.each(["Members,North,Draft", "Members,exported,2026-02-02"])("does not take %s for the header", async (title) => {
    await expect(read(`${title}\n${table}`)).rejects.toThrow(/:1: this line may be a title.*"id".*"day".*`skipLines`/);
    expect(await read(`${title}\n${table}`, { skipLines: 1 })).toEqual(await read(table));
    expect(await read(`${title}\n${table}`, { header: true })).toHaveLength(3);
  });

  const words = "name,city,role\nAna,Oslo,clerk\nBo,Rome,\nCy,Bern,judge\n";
  const staff = `Name,Country,Role\n${Array.from({ length: 30 }, (_, n) => `${"Ab".repeat(n + 1)},Peru,${n % 2 ? "Clerk" : "Judge"}\n`).join("")}`;
  const alike = "Name,City,Role\nAna,Oslo,Clerk\nBo,Rome,\n";

  it.each([
    ["padded with separators", "Members,North,\n", alike],
    ["with a gap in it", "Members,,Draft\n", alike],
    ["of two padded lines", "Members,,\nDraft,,\n,,\n", alike],
    ["with a date", "Members,exported,2026-02-02\n", alike],
    ["that is a sentence with commas", "Members, by city, in full\n", alike],
    ["above an empty row", "Members,North,Draft\n,,\n", alike],
    ["above titles that are spelled unlike their columns", "Members,North,Draft\n", words],
    ["above titles that are none of their columns' few values", "Members,North,Draft\n", staff],
  ])("does not take a title %s for the header of a table of text", async (_, title, text) => {
    await expect(read(title + text)).rejects.toThrow(/:1: .*title.*`skipLines`/);
    expect(await read(title + text, { skipLines: title.split("\n").length - 1 })).toEqual(await read(text));
  });

  it.each([
    ["an index column without a title", ",name,city\n0,Ana,Oslo\n1,Bo,Rome\n"],
    ["years above figures", "name,2025,2026\nAna,1,2\nBo,3,4\n"],
    ["an empty line after each row", "name,city\n\nAna,Oslo\n\nBo,Rome\n"],
    ["a space after each separator", "name, city\nAna, Oslo\nBo, Rome\n"],
    ["a separator after each row", "name,city,\nAna,Oslo,\nBo,Rome,\n"],
  ])("takes the first line for the header of a file with %s", async (_, text) => {
    expect((await read(text)).map(({ name }) => name.trim())).toEqual(["Ana", "Bo"]);
  });

  it.each([
    ["a year above words", "Country,Capital,2025\nPeru,Lima,High\nChile,Santiago,Low\n"],
    ["days above words that come again", "Name,2026-02-02,2026-02-03\nAna,In,Out\nBo,In,In\nCy,Out,In\n"],
    ["an untitled column of words that come again", ",City\nAna,Oslo\nBo,Rome\nCy,Oslo\n"],
    ["spaces in the header alone", "First Name, City\nAna,Oslo\nBo,Rome\n"],
    ["an empty line below names as a program writes them", "first_name,homeCity\n\nAna,Oslo\nBo,Rome\n"],
    ["such names and one record unlike the rest", `name,role,team\nAna,Chief,Board\n${"Bo,Clerk,Sales\n".repeat(9)}`],
  ])("reads a table of text with %s", async (_, text) => {
    expect(await read(text)).toEqual(await read(text, { header: true }));
  });

  it("refuses a title above a header that stands again further down", async () => {
    await expect(read(`Members,,\n${alike}${alike}`)).rejects.toThrow(/:1: .*title.*`skipLines`/);
  });

  it("takes the first line for the header when told to, although a column has no title", async () => {
    expect(await read(",name\nx,Ana\n", { header: true })).toEqual([{ "": "x", name: "Ana" }]);
  });

  it("does not take a first record with one bad value for the header", async () => {
    expect(await read("name,amount\nAna,seven\nBo,1\nCy,2\n")).toHaveLength(3);
  });
});

describe("the spellings that a column shows", () => {
  const dated = { day: field.date(), sum: field.decimal() };
  const [top, rest] = ["day;sum\n01/02/2026;1.000\n", "03/04/2026;2.000\n"];
  const second = { day: "2026-04-03", sum: "2000" };

  it("hold on a restart, though the rows that showed them have been mended away", async () => {
    const path = fileWith(`${top}${rest}31/01/2026;1,50\n30/01/2026;2,50\n`);
    const { position } = await readSome(csvReader(path, { fields: dated }), undefined, 1);
    writeFileSync(path, top + rest);
    expect(await readAll(csvReader(path, { fields: dated }), position)).toEqual([second]);
  });

  it("are not guessed for a position that was reached without fields", async () => {
    const path = fileWith(`${top}${rest}31/01/2026;1,50\n`);
    const { position } = await readSome(csvReader(path), undefined, 1);
    await expect(readAll(csvReader(path, { fields: dated }), position)).rejects.toThrow(/was read without `fields`/);
  });
});
