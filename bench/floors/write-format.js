// A bare loop over the library beneath each writer, or over template strings where there is none. It checks no value,
// cannot be resumed, and syncs once, at the end.
import { fsyncSync, openSync, writeFileSync } from "node:fs";
import { Readable } from "node:stream";
import { createGzip } from "node:zlib";
import { itemsFor, WIDTHS } from "../order-items.js";

const [path, rows] = process.argv.slice(2);
const format = path.split(".").at(-1);
const fd = openSync(path, "w");

function* chunks(size = 1000) {
  const chunk = [];
  for (const order of itemsFor(format, Number(rows))) if (chunk.push(order) === size) yield chunk.splice(0);
  if (chunk.length > 0) yield chunk;
}

function* text(opening, print, separator, closing) {
  let before = opening;
  for (const chunk of chunks()) {
    yield Buffer.from(before + chunk.map(print).join(separator));
    before = separator;
  }
  yield Buffer.from(closing);
}

const ENTITIES = { "&": "&amp;", "<": "&lt;", ">": "&gt;" };
const escaped = (value) => (typeof value === "string" ? value.replace(/[&<>]/g, (sign) => ENTITIES[sign]) : value);
const days = (date) => Date.parse(date) / 86_400_000;

function element(order) {
  let xml = "<item>";
  for (const key in order) xml += `<${key}>${escaped(order[key])}</${key}>`;
  return `${xml}</item>`;
}

function row(order) {
  let [xml, column] = [`<row r="${order.id}">`, 0];
  for (const key in order) {
    const [address, value] = ["ABCDEFGH"[column++] + order.id, order[key]];
    if (key === "ordered_on") xml += `<c r="${address}" s="1"><v>${days(value) + 25_569}</v></c>`;
    else if (key === "amount" || typeof value === "number") xml += `<c r="${address}"><v>${value}</v></c>`;
    else if (value) xml += `<c r="${address}" t="inlineStr"><is><t>${escaped(value)}</t></is></c>`;
  }
  return `${xml}</row>`;
}

const quoted = (value) =>
  typeof value === "string" && /[",\r\n]/.test(value) ? `"${value.replaceAll('"', '""')}"` : value;
const csv = () =>
  text(`${Object.keys(WIDTHS).join()}\n`, (order) => Object.values(order).map(quoted).join(), "\n", "\n");

function padded(order) {
  let line = "";
  for (const key in order) line += String(order[key]).padEnd(WIDTHS[key]);
  return line;
}

const WRITERS = {
  csv,
  types: csv,
  gz: () => Readable.from(csv()).pipe(createGzip()),
  fixed: () => text("", padded, "\n", "\n"),
  lines: () => text("", String, "\n", "\n"),
  json: () => text("[\n", (order) => JSON.stringify(order), ",\n", "\n]\n"),
  jsonl: () => text("", (order) => JSON.stringify(order), "\n", "\n"),
  xml: () => text('<?xml version="1.0" encoding="UTF-8"?>\n<items>\n', element, "\n", "\n</items>\n"),

  async xlsx() {
    const zip = new (await import("yazl")).default.ZipFile();
    const sheet = Readable.from(text("<worksheet><sheetData>", row, "", "</sheetData></worksheet>"));
    zip.addReadStream(sheet, "xl/worksheets/sheet1.xml", { compressionLevel: 3 });
    zip.end();
    return zip.outputStream;
  },

  async *parquet() {
    const { ByteWriter, ParquetWriter } = await import("hyparquet-writer");
    const string = [{ type: "BYTE_ARRAY", converted_type: "UTF8" }, String];
    const integer = [{ type: "INT64" }, BigInt];
    const decimal = {
      type: "FIXED_LEN_BYTE_ARRAY",
      type_length: 16,
      converted_type: "DECIMAL",
      precision: 38,
      scale: 2,
    };
    const columns = Object.entries({
      id: integer,
      customer: string,
      email: string,
      city: string,
      amount: [decimal, (amount) => BigInt(amount.replace(".", ""))],
      quantity: integer,
      ordered_on: [{ type: "INT32", converted_type: "DATE" }, days],
      note: string,
    });
    const elements = columns.map(([name, [type]]) => Object.assign({ name, repetition_type: "OPTIONAL" }, type));
    const writer = new ByteWriter();
    const parquet = new ParquetWriter({
      writer,
      schema: [{ name: "root", num_children: columns.length }, ...elements],
    });
    for (const group of chunks(10_000)) {
      const columnData = columns.map(([name, [, encode]]) => ({
        name,
        data: group.map((order) => encode(order[name])),
      }));
      await parquet.write({ columnData, rowGroupSize: group.length });
    }
    await parquet.finish();
    yield writer.getBytes();
  },
};

for await (const bytes of await WRITERS[format]()) writeFileSync(fd, bytes);
fsyncSync(fd);
