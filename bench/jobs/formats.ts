import { iterableReader, job, step, tasklet } from "batchwright";
import * as files from "batchwright/files";
import { fields } from "../order-fields.js";
import { orderItems } from "../order-items.js";

const READERS = {
  json: (path: string) => files.jsonReader(path),
  jsonl: (path: string) => files.jsonLinesReader(path),
  xml: (path: string) => files.xmlReader(path, { element: "item" }),
  xlsx: (path: string) => files.xlsxReader(path, { fields }),
  parquet: (path: string) => files.parquetReader(path),
};

const WRITERS = {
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
      .read(iterableReader(() => orderItems(Number(rows))))
      .write(WRITERS[formatOf(file)](String(file))),
  ],
});
