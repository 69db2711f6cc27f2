import { csvReader, csvWriter, field, fileParts } from "batchwright/files";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { fileWith, readAll, readRestarting, scopeOf, stored } from "./drive.ts";

/** The records, which must be the same after a restart at each of them. */
async function read(text, options = {}) {
  const reader = csvReader(fileWith(text), options);
  const records = await readAll(reader);
  expect(await readRestarting(reader)).toEqual(records);
  return records;
}

/** Each record's values, or its message. */
const rows = async (text, options?) =>
  (await read(text, options)).map((record) => record.error ?? Object.values(record).join("/"));

const priced = { fields: { name: field.text(), amount: field.decimal() } };
const noted = { fields: { name: field.text(), note: field.text().optional() } };

describe("what ends a row", () => {
  it.each(
    Object.entries({
      "a separator after each row": "name,amount\nAna,1,\nBo,2,\n",
      "a separator after one row": "name,amount\nAna,1\nBo,2,\n",
      "several separators": "name,amount\nAna,1,,,\nBo,2, \n",
      "a separator after the header alone": "name,amount,\nAna,1\nBo,2\n",
      "white space after quotes": '"name"\t,"amount" \n"Ana"\t,"1"\t\n"Bo"\u00a0,"2" \r\n',
      "columns with neither title nor values": ",name,,amount\n,Ana,,1\n,Bo,,2\n",
    }),
  )("does not matter in a file with %s", async (_, text) => {
    for (const options of [priced, {}]) expect(await rows(text, options)).toEqual(["Ana/1", "Bo/2"]);
  });

  it("does not matter in a file of one record, or of none with titles, or of several types", async () => {
    expect(await rows("name,note\nAna,,\nTotal,1\n", { ...noted, ignore: /^Total/ })).toEqual(["Ana/"]);
    expect(await rows("Ana;x;\n", { ...noted, header: false })).toEqual(["Ana/x"]);
    expect(await rows("P|Ana|1|\n", { types: { paid: { prefix: "P", ...priced } } })).toEqual(["paid/Ana/1"]);
  });

  it.each(["name,note\nAna,\nSmith,Bo,\nCy,x\n", "name,note\nAna,x\nSmith, Bo,\nCy,x\n"])(
    "does not hide an unquoted separator before an empty last value: %j",
    async (text) => expect((await rows(text, noted))[1]).toMatch(/3 values.*must be quoted.*`ragged: true`/),
  );

  it("does not matter where quotes or types show that no value was cut in two", async () => {
    expect(await rows('name,note\nAna,\n"Smith","Bo",\nCy,x\n', noted)).toEqual(["Ana/", "Smith/Bo", "Cy/x"]);
    const fields = { name: field.text(), city: field.text(), amount: field.decimal(), note: field.text() };
    expect(
      await rows("name,city,amount,note\nAna,Rome,1.00,\nBo,Oslo,2.00,x,\nCy,Nice,3.00,,\nDi,Pau,4.00,\n", { fields }),
    ).toEqual(["Ana/Rome/1.00/", "Bo/Oslo/2.00/x", "Cy/Nice/3.00/", "Di/Pau/4.00/"]);
  });

  const money = field.decimal().optional();
  const statement = { fields: { day: field.date(), text: field.text(), debit: money, credit: money } };

  it("does not matter in one row of a statement whose last column may be empty", async () => {
    const text = "day,text,debit,credit\n2026-01-01,Shop,12.00,\n2026-01-02,Pay,,5.00,\n";
    expect(await rows(text, statement)).toEqual(["2026-01-01/Shop/12.00/", "2026-01-02/Pay//5.00"]);
    expect(await rows('name,note\n"Ana"\u3000,"x"\f\n')).toEqual(["Ana/x"]);
  });

  it.each(["Shop,1,200.00,", "Shop,12,50,", "Shop, Ltd,,"])("does not hide a cut in the only row: %s", async (row) => {
    expect((await rows(`day,text,debit,credit\n2026-01-01,${row}\n`, statement))[0]).toMatch(/must be quoted/);
  });

  it("may be the last values left out, if an option says so", async () => {
    const text = "name,note\nAna,x\nBob\n";
    expect((await rows(text, noted))[1]).toMatch(/has 1 value.*`ragged: true`/);
    expect((await read(text, { ...noted, ragged: true }))[1]).toEqual({ name: "Bob", note: null });
    expect((await rows("name,amount\nAna,1\nBob\n", { ...priced, ragged: true }))[1]).toMatch(/"amount".*empty/);
  });
});

describe("a column without a title", () => {
  it("is left out by fields, wherever it stands", async () => {
    expect(await rows(",name,,amount,\n7,Ana,x,1,CR\n8,Bo,y,2,\n", priced)).toEqual(["Ana/1", "Bo/2"]);
  });

  it("does not take the rest of an unquoted value where only the header ends in a separator", async () => {
    expect((await rows("name,amount,\nAna,1\nBo,2,50\nCy,3\n", priced))[1]).toMatch(/must be quoted/);
  });

  it("does not take the decimals of an amount where every row ends in a separator", async () => {
    const options = { fields: { name: field.text(), amount: field.decimal() } };
    expect((await rows("name,amount,\nAna,1,\nBo,2,50\nCy,3,\n", options))[1]).toMatch(/rest of the last one/);
  });

  it("loses no value without fields", async () => {
    expect((await rows(",a,,b\n0,1,,2\n1,3,x,4\n2,5,,6\n"))[1]).toMatch(/Column 3 has a value and no title/);
  });
});

describe("a layout that is not recognised", () => {
  it.each([
    ["# From: shop\n# Day: Monday\nid,name\n1,Ana\n2,Bo\n", {}, /`skipLines`/],
    ["Account;123\nFrom;May\nTo;June\nDay;Text;Sum\n1;a;2\n3;b;4\n", {}, /`skipLines`/],
    ["Statement\nfor May\nand June\nand July\nday;sum\n1;2\n3;4\n", {}, /`skipLines`/],
    ["Report,of,May,2026\n1,2\n3,4\n", {}, /fits none of the next 2 rows.*`skipLines`/],
    ["name,amount\nAna,1,50\nBo,2,50\n", priced, /fits none of the next 2 rows.*must be quoted/],
    ["Ana~1\nBo~2\n", { ...priced, header: false }, /`fields` fit none.*`separator`/],
    ['name,amount\n"A \\"n\\" a",1\n"B \\"o\\" b",2\n', priced, /`escape: "\\\\"`/],
  ])("fails the file, and not its records: %j", async (text, options, reason) => {
    await expect(read(text, options)).rejects.toMatchObject({
      code: "FILE_MALFORMED",
      message: expect.stringMatching(reason),
    });
  });
});

it("a value of many lines that is longer than the sample is no sign of another layout", async () => {
  const long = "a,b,c\n".repeat(20_000);
  expect(await read(`id,text\n1,"${long}"\n`)).toEqual([{ id: "1", text: long }]);
});

describe("other dialects", () => {
  it("have a separator of several characters", async () => {
    const text = 'a||b\n1||Ana|Bo\n"x||y" ||\n';
    expect(await rows(text, { separator: "||" })).toEqual(["1/Ana|Bo", "x||y/"]);
    const types = { paid: { prefix: "P", ...priced } };
    expect(await rows("P~|A|na~|1\n", { types, separator: "~|" })).toEqual(["paid/A|na/1"]);
  });

  it("have MySQL's escapes", async () => {
    const text = 'id,text\n1,"Say \\"hi\\" twice"\n2,\\N\n3,\\\\N\n4,a\\,b\\\nc\\t\r\n5,""\n';
    expect((await read(text, { escape: "\\" })).map(({ text }) => text)).toEqual([
      'Say "hi" twice',
      null,
      "\\N",
      "a,b\nc\t",
      "",
    ]);
    expect((await rows('id,text\n1,"Say \\"hi\\" twice"\n2,"x"\n'))[0]).toMatch(/`escape: "\\\\"`/);
    expect(() => csvWriter("out.csv", { escape: "\\" })).toThrow(/takes no `escape`/);
  });

  it("are split alike with and without an escape that the text does not have", async () => {
    const text = fc.string({
      unit: fc.constantFrom("x", "x,y\n", ",", '"', '"z"', " ", "\n", "\r\n"),
      maxLength: 9,
      size: "max",
    });
    const options = { fields: { a: field.text(), b: field.text() }, header: false, separator: "," };
    for (const path of fc.sample(text, { seed: 7, numRuns: 150 }).map((each) => fileWith(each))) {
      const outcome = (more) => readAll(csvReader(path, { ...options, ...more })).catch((error) => error.message);
      expect(await outcome({ escape: "\\" })).toEqual(await outcome({}));
    }
  });
});

describe("titles", () => {
  it("that stand twice are refused, or numbered", async () => {
    await expect(read("Key,Label,Label\nk,a,b\n")).rejects.toThrow(
      /more than one column "Label".*`numberTitles: true`/,
    );
    expect(await read("Label,Label,Label 2\n1,2,3\n", { numberTitles: true })).toEqual([
      { Label: "1", "Label 3": "2", "Label 2": "3" },
    ]);
    const fields = { label: field.text(), label2: field.text() };
    expect(await read("Key,Label,Label\nk,a,b\n", { fields, numberTitles: true })).toEqual([
      { label: "a", label2: "b" },
    ]);
  });

  const twoRows = "Shop,Q1,,Q2,,\n,Sales,Cost,Sales,Cost,Note\nNorth,1,2,3,4,x\n";

  it("in two rows are joined, and reach over the columns that they span", async () => {
    expect(await read(twoRows, { headerRows: 2 })).toMatchObject([
      { Shop: "North", "Q1 Sales": "1", "Q1 Cost": "2", "Q2 Sales": "3", "Q2 Cost": "4" },
    ]);
  });

  it("in two rows are found by fields, below a title too", async () => {
    const fields = { shop: field.text(), q1Cost: field.integer(), q2Sales: field.integer(), note: field.text() };
    expect(await rows(`Report\n${twoRows}`, { fields, headerRows: 2 })).toEqual(["North/2/3/x"]);
    await expect(read(twoRows, { fields })).rejects.toThrow(/`headerRows: 2`/);
  });

  it.each(["sales", "q1"])("in two rows do not give %s one of several columns", async (name) => {
    await expect(read(twoRows, { fields: { [name]: field.text() }, headerRows: 2 })).rejects.toThrow(/has no column/);
  });
});

describe("a row that equals the header", () => {
  it("is data where the file has such data", async () => {
    expect(await rows("yes,no\nyes,no\nno,yes\n")).toEqual(["yes/no", "no/yes"]);
    expect(await rows("yes,no\nyes,yes\nyes,no\n")).toEqual(["yes/yes", "yes/no"]);
  });

  it("is the header where it cannot be data", async () => {
    expect(await rows("name,amount\nname,amount\nAna,1\n")).toEqual(["Ana/1"]);
    expect(await rows("name,amount\nname,amount\n", priced)).toEqual([]);
    expect(await rows("name,city\nAna,Oslo\n\uFEFFname,city\n")).toEqual(["Ana/Oslo"]);
  });

  it("is left to an option where it could be either", async () => {
    const text = "name,city\nAna,Oslo\nname,city\n";
    expect((await rows(text))[1]).toMatch(/`headerRepeats`/);
    expect(await rows(text, { headerRepeats: true })).toEqual(["Ana/Oslo"]);
    expect(await rows(text, { headerRepeats: false })).toEqual(["Ana/Oslo", "name/city"]);
  });
});

it("every part of a file reads by the spelling that its first rows settled", async () => {
  const path = fileWith(`name||amount\n"a||\n"||1,5\nb||2,5\n${'"c\nd"||1.234\n'.repeat(30)}`);
  const parts = fileParts(csvReader(path, { ...priced, separator: "||" }), { parts: 4 });
  const planned = stored([...(await parts.plan(scopeOf())).values()]);
  const records = await Promise.all(planned.map((part) => readAll(parts.reader(part))));
  expect(records).toHaveLength(4);
  expect(records.flat().map(({ amount }) => amount)).toEqual(["1.5", "2.5", ...Array(30).fill("1234")]);
});

describe("a preamble as wide as the table", () => {
  it("is not taken for the header", async () => {
    const text = "Holder,Ann Lee\nAccount,1234\nDate,Amount\n2026-01-01,5\n2026-01-02,6\n";
    await expect(read(text)).rejects.toThrow(/"Date", "Amount" could be the header.*`skipLines`/);
  });
});
