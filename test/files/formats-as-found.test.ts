import { readFileSync } from "node:fs";
import { join } from "node:path";
import { field, jsonLinesReader, jsonReader, xlsxReader, xmlReader, xmlWriter } from "batchwright/files";
import { describe, expect, it } from "vitest";
import { directory, fileWith, readAll, readRestarting, writeAll } from "./drive.ts";
import { row, workbook } from "./xlsx-workbooks.ts";

const bad = (text) => ({ error: expect.stringContaining(text) });

/** Reads in one go, and again with a restart after each record. */
async function bothWays(reader) {
  const records = await readAll(reader);
  expect(await readRestarting(reader)).toEqual(records);
  return records;
}

describe("XML", () => {
  const read = (xml, options?) => bothWays(xmlReader(fileWith(xml, "in.xml"), { element: "o", ...options }));
  async function written(items) {
    const path = join(directory(), "out.xml");
    await writeAll(xmlWriter(path), [items]);
    return readFileSync(path, "utf8");
  }

  it("gives the whole text of an element that has tags in it, and never writes that twice", async () => {
    const xml = "<r><o><t>Yield of <i>Z. <b>mays</b></i> <i>L.</i> by day</t></o><o><t><i>Oryza</i></t></o></r>";
    const [first] = await read(xml);
    expect(first.t).toEqual({ i: [{ b: "mays", "#text": "Z. mays" }, "L."], "#text": "Yield of Z. mays L. by day" });
    expect(await read(xml, { texts: ["t"] })).toEqual([{ t: "Yield of Z. mays L. by day" }, { t: "Oryza" }]);
    await expect(written([first])).rejects.toThrow("`texts`");
  });

  it("reads records of several names in order, and writes them under those names", async () => {
    const xml = '<r><note/><log><put id="1"/><drop id="2"/><put>3</put></log></r>';
    const items = [
      { "#name": "put", "@id": "1" },
      { "#name": "drop", "@id": "2" },
      { "#name": "put", "#text": "3" },
    ];
    expect(await read(xml, { element: ["put", "drop"] })).toEqual(items);
    expect(await read(xml, { element: "log/*" })).toEqual(items);
    expect(await written(items)).toContain('<put id="1"></put>\n<drop id="2"></drop>\n<put>3</put>');
  });

  const batches = `<r><head><id>M</id></head>
    <b n="1"><head><day>Mon</day></head><tag>x</tag><tag>y</tag><o>1</o><o>2</o></b>
    <b n="2"><head><day>Tue</day></head><o>3</o></b></r>`;

  it("gives each record the values of its own parents", async () => {
    const inherit = { file: "r/head/id", n: "b/@n", head: "b/head", day: "b/head/day", tags: "b/tag?" };
    const monday = { file: "M", n: "1", head: { day: "Mon" }, day: "Mon", tags: ["x", "y"] };
    expect(await read(batches, { inherit })).toEqual([
      { "#text": "1", ...monday },
      { "#text": "2", ...monday },
      { "#text": "3", file: "M", n: "2", head: { day: "Tue" }, day: "Tue", tags: null },
    ]);
  });

  it.each([
    [{ tag: "b/tag" }, /:3: no "b\/tag" stands before this record.*"\?"/],
    [{ all: "r/b" }, /holds the records/],
    [{ "#text": "b/@n" }, /has its own "#text"/],
  ])("refuses to inherit %j", async (inherit, message) => {
    await expect(read(batches, { inherit })).rejects.toThrow(message);
  });

  it("expands entities in text and attributes, and loses only a record whose entity cannot be expanded", async () => {
    const doubling = Array.from({ length: 15 }, (_, n) => `<!ENTITY d${n + 1} "${`&d${n};`.repeat(4)}">`).join("");
    const doctype = `<!DOCTYPE r [<!-- <!ENTITY v "no"> --><!ENTITY v 'verb'><!ENTITY v "later">
      <!ENTITY both "&v; &amp; &#233;"><!ENTITY self "&self;"><!ENTITY tag "<b/>"><!ENTITY d0 "12345678">${doubling}]>`;
    const records = ['<o k="&v;">&both;</o>', "<o>&self;</o>", "<o>&tag;</o>", "<o>&d15;</o>", "<o>&d5;&d5;</o>"];
    expect(await read(`${doctype}<r>${records.join("")}<o>&v;</o></r>`)).toMatchObject([
      { "@k": "verb", "#text": "verb & é" },
      ...Array(4).fill(bad("entity")),
      { "#text": "verb" },
    ]);
  });

  it("keeps alike names of different namespaces apart", async () => {
    const xml = `<r xmlns:a="urn:a" xmlns:b="urn:b" xmlns:c="urn:a">
      <o id="0" a:id="1"><id>2</id><a:id>3</a:id><b:id>4</b:id><a:n>5</a:n><c:n>6</c:n></o>
      <o><id>1</id><id xmlns="urn:b">2</id></o></r>`;
    expect(await read(xml)).toEqual([
      { "@id": "0", "@a:id": "1", id: "2", "a:id": "3", "b:id": "4", n: ["5", "6"] },
      expect.objectContaining(bad("`namespaces`")),
    ]);
    expect((await read(xml, { namespaces: { z: "urn:b" } }))[1]).toEqual({ id: "1", "z:id": "2" });
  });
});

describe.each([
  ["JSON Lines", (texts, options?) => readAll(jsonLinesReader(fileWith(texts.join("\n")), options))],
  ["JSON", (texts, options?) => readAll(jsonReader(fileWith(`[${texts.join(",")}]`), options))],
])("%s", (_, read) => {
  it("reads NaN and the infinities, and leaves strings and numbers beside them alone", async () => {
    const text = '{"a": NaN, "b": [Infinity,-Infinity], "c": "NaN \\" NaN", "d": 0e000, "e": 12345678901234567890}';
    expect(await read([text, '{"a": 1NaN}'])).toMatchObject([
      { a: NaN, b: [Infinity, -Infinity], c: 'NaN " NaN', d: 0, e: 12345678901234567890n },
      bad("not valid JSON"),
    ]);
    expect(await read(['{"a": NaN}'], { numbersAsText: true })).toEqual([{ a: "NaN" }]);
  });

  it("drops no value of a key that stands twice, unless it is told which counts", async () => {
    const twice = ['{"a":1,"a":2}', '{"n":[{"a" : 1,"\\u0061":null}]}', '{"a\\\\":1,"a\\\\":12345678901234567890}'];
    expect(await read(twice)).toMatchObject(Array(3).fill(bad("`duplicateKeys`")));
    expect(await read(twice.slice(0, 1), { duplicateKeys: "first" })).toEqual([{ a: 1 }]);
    expect(await read(twice.slice(0, 1), { duplicateKeys: "last" })).toEqual([{ a: 2 }]);
    expect(await read(['{"a":1,"a":1,"b":":","c":"\\":"}'])).toEqual([{ a: 1, b: ":", c: '":' }]);
  });
});

describe("xlsx", () => {
  const read = async (rows, book, options?) =>
    bothWays(xlsxReader(await workbook({ S: rows.join("") }, book), options));
  const formula = (result, attributes = "") => ["", `<f ${attributes}>A1</f><v>${result}</v>`];

  it("gives a merged value to each of its cells, and to no other", async () => {
    const rows = [row("area", "from", "to"), row("East", 1, 2), row(null, 3), row(null, 4, 5), row(null, 6, 7)];
    const merges = ["A2:A4", "B3:D3"];
    const values = async (options?) =>
      (await read(rows, { merges }, options)).map((item) => Object.values(item).join());
    expect(await values()).toEqual(["East,1,2", "East,3,3", "East,4,5", ",6,7"]);
    expect((await read(rows, { merges }, { header: false }))[2]).toEqual({ A: "East", B: "3" });
    expect(await values({ fillMerged: false })).toEqual(["East,1,2", ",3,", ",4,5", ",6,7"]);
  });

  it("finds every merge of a sheet that has many", async () => {
    const pairs = Array.from({ length: 3000 }, (_, n) => n);
    const rows = row("a", "b") + pairs.map((n) => row(n, 1) + row(null, 2)).join("");
    const path = await workbook({ S: rows }, { merges: pairs.map((n) => `A${2 * n + 2}:A${2 * n + 3}`) });
    expect((await readAll(xlsxReader(path))).map(({ a }) => a)).toEqual(pairs.flatMap((n) => [`${n}`, `${n}`]));
  });

  it("reads a header of two rows, and names the option for it", async () => {
    const rows = [row("Shop", "May", null, "June"), row(null, "In", "Out", "In", "Out"), row("A", 1, 2, 3, 4)];
    const book = { merges: ["A1:A2", "B1:C1", "D1:E1"] };
    const fields = { shop: field.text(), juneOut: field.integer() };
    expect(await read(rows, book, { headerRows: 2 })).toEqual([
      { Shop: "A", "May In": "1", "May Out": "2", "June In": "3", "June Out": "4" },
    ]);
    expect(await read(rows, book, { fields, headerRows: 2 })).toEqual([{ shop: "A", juneOut: 4 }]);
    await expect(read(rows, book, { fields })).rejects.toThrow("`headerRows: 2`");
    await expect(read(rows, book)).rejects.toThrow("`headerRows`");
  });

  it("reads both columns of one title only when told to number them", async () => {
    const rows = [row("a", "a "), row(1, 2)];
    await expect(read(rows, {})).rejects.toThrow("`numberTitles: true`");
    await expect(read(rows, {}, { fields: { a: field.text() } })).rejects.toThrow("`numberTitles: true`");
    expect(await read(rows, {}, { numberTitles: true })).toEqual([{ a: "1", "a 2": "2" }]);
  });

  it("takes a formula's 0 for no result where the workbook asks to be calculated", async () => {
    const array = formula(0, 't="array" ref="A5:A6"');
    const rows = [row("n"), row(formula(0)), row(formula(7)), row(0), row(array), row(0), row(0)];
    const none = bad("formula with no result");
    const [zero, seven] = [{ n: "0" }, { n: "7" }];
    expect(await read(rows, { awaitsCalculation: true })).toMatchObject([none, seven, zero, none, none, zero]);
    expect(await read(rows, {})).toEqual([zero, seven, zero, zero, zero, zero]);
  });
});
