import { iterableReader, job, step, tasklet } from "batchwright";
import * as files from "batchwright/files";
import { fields } from "../order-fields.js";
import { COPYBOOK, itemsFor, WIDTHS } from "../order-items.js";

const sized = Object.fromEntries(
  Object.entries(fields).map(([name, { type, options }]) => [
    name,
    files.field[type]({ ...options, width: WIDTHS[name] }),
  ]),
);
const pattern = new RegExp(
  `^${Object.keys(fields)
    .map((name) => `(?<${name}>[^|]*)`)
    .join("\\|")}$`,
);
const types = { order: { prefix: "O", fields } };
// The day is checked, as it is in CSV.
const packed = { copybook: COPYBOOK, encoding: "ibm037", fields: { ordered_on: fields.ordered_on } };

const READERS = {
  csv: (path: string) => files.csvReader(path, { fields }),
  gz: (path: string) => files.csvReader(path, { fields }),
  types: (path: string) => files.csvReader(path, { types }),
  fixed: (path: string) => files.fixedWidthReader(path, { fields: sized }),
  ebcdic: (path: string) => files.copybookReader(path, packed),
  lines: (path: string) => files.regexReader(path, { pattern, fields }),
  json: (path: string) => files.jsonReader(path),
  jsonl: (path: string) => files.jsonLinesReader(path),
  xml: (path: string) => files.xmlReader(path, { element: "item" }),
  xlsx: (path: string) => files.xlsxReader(path, { fields }),
  parquet: (path: string) => files.parquetReader(path),
};

const WRITERS = {
  csv: (path: string) => files.csvWriter(path),
  gz: (path: string) => files.csvWriter(path, { gzip: true }),
  types: (path: string) => files.csvWriter(path, { types }),
  fixed: (path: string) => files.fixedWidthWriter(path, { fields: sized }),
  ebcdic: (path: string) => files.copybookWriter(path, packed),
  lines: (path: string) => files.linesWriter(path),
  json: (path: string) => files.jsonWriter(path),
  jsonl: (path: string) => files.jsonLinesWriter(path),
  xml: (path: string) => files.xmlWriter(path),
  xlsx: (path: string) => files.xlsxWriter(path, { fields }),
  parquet: (path: string) => files.parquetWriter(path, { fields }),
};

const formatOf = (path: unknown) => String(path).split(".").at(-1) as keyof typeof READERS;

/** Fails unless the file has the orders from 1 to `rows`. */
export const read = job("read", {
  steps({ file, rows }) {
    let sum = 0;
    const add = (orders: readonly unknown[]) => {
      for (const order of orders as { id: unknown }[]) sum += Number(order.id);
    };
    return [
      step("read")
        .read<unknown>(READERS[formatOf(file)](String(file)))
        // Like the built-in writers, this one leaves the items alone, and says so.
        .write({ open: () => ({ pipelined: true, write: add }) }),
      tasklet("check", () => {
        if (sum !== (Number(rows) * (Number(rows) + 1)) / 2) throw new Error(`The ids add up to ${sum}.`);
      }),
    ];
  },
});

export const write = job("write", {
  steps: ({ file, rows }) => [
    step("write")
      .read(iterableReader(() => itemsFor(formatOf(file), Number(rows))))
      .write(WRITERS[formatOf(file)](String(file))),
  ],
});
