import assert from "node:assert/strict";
import { join } from "node:path";
import { xmlReader, xmlWriter } from "batchwright/files";
import { readAll, written } from "./jobs.js";
import { run } from "./programs.js";

const xpath = (file, expression) => run("xmllint", "--nonet", "--xpath", expression, file).replace(/\n$/, "");

export function* checks(corpus) {
  const folder = corpus.folder("xml");
  if (!folder) return;
  const path = join(folder, "iso4217-table_a1.xml");
  const entries = () => readAll(xmlReader(path, { element: "CcyNtry" }));
  yield [
    "xml/iso4217-table_a1.xml reads to 280 entries, with the values that xmllint reads",
    async () => {
      const items = await entries();
      assert.equal(items.length, 280);
      const texts = items.flatMap(Object.values).map((value) => value["#text"] ?? value);
      assert.deepEqual(texts, xpath(path, "//CcyNtry/*/text()").replaceAll("&amp;", "&").split("\n"));
      assert.equal(items.filter((item) => item.CcyNm["@IsFund"]).length, Number(xpath(path, "count(//@IsFund)")));
    },
  ];
  yield [
    "xml/iso4217-table_a1.xml, written again, has the same elements in xmllint",
    async () => {
      const copy = await written(
        "a.xml",
        (out) => xmlWriter(out, { root: "CcyTbl", element: "CcyNtry" }),
        await entries(),
      );
      assert.equal(xpath(copy, "//CcyNtry/*"), xpath(path, "//CcyNtry/*"));
    },
  ];
  for (const encoding of ["utf-8", "utf-16le", "iso-8859-1"]) {
    yield [
      `markup, white space and namespaces that xmlWriter writes in ${encoding} reach xmllint unchanged`,
      async () => {
        const text = ` <a> & "b" ]]> 'ç'\ttab\r\nline `;
        const options = { encoding, namespaces: { "": "urn:a", b: "urn:b" } };
        const file = await written("a.xml", (out) => xmlWriter(out, options), [{ "@note": text, "b:note": text }]);
        assert.equal(xpath(file, "string(/*/*[namespace-uri()='urn:a']/@note)"), text);
        assert.equal(xpath(file, "string(//*[namespace-uri()='urn:b'])"), text);
      },
    ];
  }
}
