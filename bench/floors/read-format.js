// A bare loop over the library beneath each reader, or over lines where there is none:
// it makes an object of each order, and does nothing else.
import assert from "node:assert/strict";
import { createReadStream, readFileSync } from "node:fs";
import { createGunzip } from "node:zlib";
import { WIDTHS } from "../order-items.js";

const [path, rows] = process.argv.slice(2);
let sum = 0;
const take = (order) => void (sum += Number(order.id));

/** `split` gives a line's values. It need not undo quotes. */
async function readLines(stream, split, skipped = 0) {
  let rest = "";
  for await (const piece of stream.setEncoding("utf8")) {
    const lines = (rest + piece).split("\n");
    rest = lines.pop();
    for (const line of lines) {
      if (skipped-- > 0) continue;
      const [id, customer, email, city, amount, quantity, ordered_on, note] = split(line);
      take({ id: Number(id), customer, email, city, amount, quantity: Number(quantity), ordered_on, note });
    }
  }
}

const widths = Object.values(WIDTHS);
const cut = (line, at = 0) => widths.map((width) => line.slice(at, (at += width)).trim());

const READERS = {
  csv: () => readLines(createReadStream(path), (line) => line.split(","), 1),
  gz: () => readLines(createReadStream(path).pipe(createGunzip()), (line) => line.split(","), 1),
  types: () => readLines(createReadStream(path), (line) => line.slice(2).split(",")),
  fixed: () => readLines(createReadStream(path), cut),
  lines: () => readLines(createReadStream(path), (line) => line.split("|")),

  json: () => JSON.parse(readFileSync(path, "utf8")).forEach(take),

  async jsonl() {
    const { createInterface } = await import("node:readline");
    for await (const line of createInterface({ input: createReadStream(path) })) take(JSON.parse(line));
  },

  async xml() {
    const sax = new (await import("saxes")).SaxesParser();
    let [order, text] = [{}, ""];
    sax.on("opentag", ({ name }) => (name === "item" ? (order = {}) : (text = "")));
    sax.on("text", (more) => (text += more));
    sax.on("closetag", ({ name }) => (name === "item" ? take(order) : (order[name] = text)));
    for await (const piece of createReadStream(path, "utf8")) sax.write(piece);
  },

  async xlsx() {
    const zip = await (await import("yauzl")).default.openPromise(path);
    const sax = new (await import("saxes")).SaxesParser();
    const titles = {};
    let [order, address, text] = [undefined, "", ""];
    sax.on("opentag", ({ name, attributes }) => name === "c" && ((address = attributes.r), (text = "")));
    sax.on("text", (more) => (text += more));
    sax.on("closetag", ({ name }) => {
      if (name === "c" && order) order[titles[address[0]]] = text;
      else if (name === "c") titles[address[0]] = text;
      else if (name === "row") order = (order && take(order), {});
    });
    for await (const entry of zip.eachEntry()) {
      if (!entry.fileName.endsWith("sheet1.xml")) continue;
      for await (const piece of (await zip.openReadStreamPromise(entry)).setEncoding("utf8")) sax.write(piece);
    }
  },

  async parquet() {
    const { asyncBufferFromFile, parquetMetadataAsync, parquetReadObjects } = await import("hyparquet");
    const file = await asyncBufferFromFile(path);
    const metadata = await parquetMetadataAsync(file);
    let rowEnd = 0;
    for (const { num_rows } of metadata.row_groups) {
      const rowStart = rowEnd;
      rowEnd += Number(num_rows);
      (await parquetReadObjects({ file, metadata, rowStart, rowEnd })).forEach(take);
    }
  },
};

await READERS[path.split(".").at(-1)]();
assert.equal(sum, (rows * (Number(rows) + 1)) / 2);
