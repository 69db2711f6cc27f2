import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { xmlReader, xmlWriter } from "batchwright/files";
import { checkReader, checkWriter } from "batchwright/testing";
import Big from "big.js";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { directory, fileWith, readAll, readSome, writeAll } from "./drive.ts";

const read = (content, options?) => readAll(xmlReader(fileWith(content, "in.xml"), { element: "o", ...options }));

async function written(items, options?) {
  const path = join(directory(), "out.xml");
  await writeAll(xmlWriter(path, options), items.length > 0 ? [items] : []);
  return path;
}

describe("xmlReader", () => {
  const document = (encoding) => `<?xml version="1.0" encoding="${encoding}"?>
<!-- <o>not this</o> -->
<feed xmlns="urn:a" xmlns:x="urn:b&amp;c">
  <head><title>é</title></head>
  <group><o
      id="1"><x:n>a &lt; b</x:n></o><o/></group>
  <group xmlns:y="urn:b&amp;c">
    <o><y:n><![CDATA[</o>]]>é</y:n></o>
    <o>&nbsp;</o>
    <o xmlns="urn:other">foreign</o>
    <o><o>inner</o></o>
  </group>
</feed>
`;
  const options = { element: "o", namespaces: { "": "urn:a", b: "urn:b&c" } };
  const expected = [{ "@id": "1", "b:n": "a < b" }, {}, { "b:n": "</o>é" }, { o: "inner" }];

  it.each([
    ["UTF-8 with a BOM and CRLF", `\uFEFF${document("UTF-8").replaceAll("\n", "\r\n")}`],
    ["the encoding that it declares", Buffer.from(document("ISO-8859-1"), "latin1")],
    ["UTF-16", Buffer.from(`\uFEFF${document("UTF-16")}`, "utf16le")],
  ])("resumes anywhere, with its namespaces, in %s", { tags: "slow" }, async (_, content) => {
    const path = fileWith(content, "in.xml");
    const reader = (more) => xmlReader(path, { ...options, ...more });
    await expect(checkReader({ reader, expected })).resolves.toBeUndefined();
  });

  it("gives attributes, text, repeats and nil their places", async () => {
    const xml = `<r xmlns:i="http://www.w3.org/2001/XMLSchema-instance"><o>
      <amount currency="EUR">1.50</amount><tag>a</tag><tag/><line><n> 1 </n></line><end i:nil="true"/>
      <constructor>c</constructor><__proto__><p>x</p></__proto__></o><o>text</o></r>`;
    const [first, second] = await read(xml, { arrays: ["line"] });
    expect(Object.entries(first)).toEqual([
      ["amount", { "@currency": "EUR", "#text": "1.50" }],
      ["tag", ["a", ""]],
      ["line", [{ n: " 1 " }]],
      ["end", null],
      ["constructor", "c"],
      ["__proto__", { p: "x" }],
    ]);
    expect(second).toEqual({ "#text": "text" });
  });

  it("finds an element under any prefix, under the parent that is named, or at the root", async () => {
    const xml = '<r xmlns:p="urn:a"><a><p:o>1</p:o></a><b><o>2</o></b></r>';
    expect(await read(xml)).toEqual([{ "#text": "1" }, { "#text": "2" }]);
    expect(await read(xml, { element: "b/o" })).toEqual([{ "#text": "2" }]);
    expect(await read(xml, { element: "q:o", namespaces: { q: "urn:a" } })).toEqual([{ "#text": "1" }]);
    expect(await read("<o><n>1</n></o>")).toEqual([{ n: "1" }]);
  });

  it("loses only the record that is bad, and names its line", async () => {
    const xml = '<r>\n<o\n n="1"><n>x</n></o>\n<o><n>\x01</n></o>\n<o><p:n>1</p:n></o>\n<o><n>2</n></o></r>';
    expect(await read(xml, { schema: z.object({ n: z.coerce.number() }) })).toEqual([
      { error: expect.stringMatching(/^n: /), line: 2, raw: '<o\n n="1"><n>x</n></o>' },
      { error: expect.stringContaining("character that XML does not allow"), line: 4, raw: "<o><n>\x01</n></o>" },
      { error: expect.stringContaining('prefix of "p:n"'), line: 5, raw: "<o><p:n>1</p:n></o>" },
      { n: 2 },
    ]);
  });

  it("expands the entities of its DOCTYPE, and reads no file that one names", async () => {
    const other = pathToFileURL(fileWith("content of the other file", "other.txt")).href;
    const doctype = `<!DOCTYPE r [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;"><!ENTITY c SYSTEM "${other}">]>`;
    const refused = { error: expect.stringContaining("Nothing is fetched") };
    const xml = `${doctype}<r><o>&b;</o><o>&c;</o><o>&#233;&amp;</o></r>`;
    expect(await read(xml)).toMatchObject([{ "#text": "aaaaaaaa" }, refused, { "#text": "é&" }]);
  });

  it.each([
    ["<r>\n<o>1</o>\n<o>2", {}, /:3: .*cut short/],
    ["<r>\n<o>R&D</o>\n<o>2</o>\n</r>", {}, /:2: .*"&amp;"/],
    ["<r>\n<o>R&D</o>\n<o>&lt;</o>\n</r>", {}, /:2: .*"&amp;"/],
    ["<r><o/></r>\n<r><o/></r>", {}, /:2: .*only one root/],
    ["<r><Order/></r>", {}, /no element "o". There are "r", "Order".*`allowNoRecords: true`/],
    ["<r><a><O/></a></r>", { element: "r/a/o" }, /no element "r\/a\/o"/],
    [Buffer.from("<r>\n<o>é</o></r>", "latin1"), {}, /:2: .*`encoding`/],
    ["<r>\n<o><a><b/></a></o></r>", { maxDepth: 3 }, /:2: .*`maxDepth`/],
    ["<r>\n<o>0123456789</o></r>", { maxRecordSize: 12 }, /:2: .*`maxRecordSize`/],
  ])("refuses %j", async (content, options, message) => {
    await expect(read(content, options)).rejects.toThrow(message);
  });

  it("takes a document without records as empty if it has nothing else, or if it is told to", async () => {
    expect(await read("<r/>")).toEqual([]);
    expect(await read("<r><head/></r>", { allowNoRecords: true })).toEqual([]);
  });

  it("hands over no record whose end tag is wrong, and goes on once that is mended", async () => {
    const path = fileWith("<r><o>1</o><o>2</x></r>", "in.xml");
    const reader = xmlReader(path, { element: "o" });
    const { position } = await readSome(reader, undefined, 1);
    await expect(readSome(reader, position, 1)).rejects.toThrow("unexpected close tag");
    writeFileSync(path, "<r><o>7</o><o>2</o></r>");
    await expect(readAll(reader, position)).rejects.toMatchObject({ code: "INPUT_CHANGED" });
    writeFileSync(path, "<r><o>1</o><o>2</o></r>");
    expect(await readAll(reader, position)).toEqual([{ "#text": "2" }]);
  });
});

describe("xmlWriter", () => {
  it("leaves the same file however it is interrupted", async () => {
    const options = { root: "feed/orders", element: "order", namespaces: { "": "urn:a", x: "urn:b" } };
    const items = [
      { "@id": 1n, "x:sum": { "@in": "€", "#text": Big("1.5") } },
      { tag: ["a", "<"], none: null },
      "plain",
    ];
    const content = `<?xml version="1.0" encoding="UTF-8"?>
<feed xmlns="urn:a" xmlns:x="urn:b">
<orders>
<order id="1"><x:sum in="€">1.5</x:sum></order>
<order><tag>a</tag><tag>&lt;</tag></order>
<order>plain</order>
</orders>
</feed>
`;
    const check = checkWriter({
      writer: (dir) => xmlWriter(join(dir, "a.xml"), options),
      items,
      expected: { "a.xml": content },
    });
    await expect(check).resolves.toBeUndefined();
  });

  it("writes any text that XML can hold so that it reads back the same", async () => {
    const text = fc.string({ unit: fc.constantFrom(...Array.from("<>&\"' \t\r\n];#aé😀")) });
    const items = fc.sample(fc.record({ "@a": text, b: text }, { noNullPrototype: true }), { seed: 4, numRuns: 3000 });
    for (const encoding of ["utf-8", "utf-16be"]) {
      expect(await readAll(xmlReader(await written(items, { encoding }), { element: "item" }))).toEqual(items);
    }
  });

  it("writes a whole document for no items", async () => {
    const path = await written([], { root: "feed/orders" });
    expect(readFileSync(path, "utf8")).toContain("<orders>\n</orders>\n</feed>");
    expect(await readAll(xmlReader(path, { element: "orders/item" }))).toEqual([]);
  });

  it.each([
    [{ "a><b": 1 }, "is not an XML name"],
    [{ "@a b": 1 }, "is not an XML name"],
    [{ "p:a": 1 }, "`namespaces`"],
    [{ a: "\x00" }, '"a": XML cannot hold the character U+0000'],
    [{ a: new Set([1]) }, "a Set cannot be one element"],
  ])("rejects the item %j", async (item, message) => {
    await expect(written([item])).rejects.toMatchObject({
      code: "VALIDATION_FAILED",
      message: expect.stringContaining(message),
    });
  });
});
