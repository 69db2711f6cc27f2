import { readFileSync } from "node:fs";
import { decimal } from "batchwright";
import { parquetReader } from "batchwright/files";
import { ByteWriter, parquetWriteBuffer, ParquetWriter } from "hyparquet-writer";
import { expect, it } from "vitest";
import { fileWith, readAll } from "./drive.ts";

const read = (options) => readAll(parquetReader(fileWith(Buffer.from(parquetWriteBuffer(options)), "in.parquet")));

/** A file with one column `v`, whose `annotation` the library sees only after it has stored the values as they are. */
async function stored(members: object[], data: unknown[], declared: object, annotation = {}) {
  const group = { name: "v", repetition_type: "OPTIONAL", num_children: 2, ...declared };
  const writer = new ByteWriter();
  const parquet = new ParquetWriter({ writer, schema: [{ name: "root", num_children: 1 }, group, ...members] });
  await parquet.write({ columnData: [{ name: "v", data }] });
  Object.assign(group, annotation);
  await parquet.finish();
  return readAll(parquetReader(fileWith(Buffer.from(writer.getBytes()), "in.parquet")));
}

const binary = (name: string) => ({ name, type: "BYTE_ARRAY", repetition_type: "REQUIRED" });

it("reads a VARIANT's decimals and times with every digit", async () => {
  const int64 = (value: bigint) => new Uint8Array(BigInt64Array.of(value).buffer);
  const values = [
    [9 << 2, 2, ...int64(1234567890123456789n)],
    [12 << 2, ...int64(1_000_001n)],
    [19 << 2, ...int64(-1n)],
    [2, 1, 0, 0, 1, 1 << 2],
  ];
  const metadata = Uint8Array.of(1, 1, 0, 9, ...Buffer.from("__proto__"));
  const data = values.map((value) => ({ metadata, value: Uint8Array.from(value) }));

  const items = await stored([binary("metadata"), binary("value")], data, {}, { logical_type: { type: "VARIANT" } });

  expect(items.slice(0, 3).map(({ v }) => v)).toEqual([
    decimal("12345678901234567.89"),
    "1970-01-01T00:00:01.000001Z",
    "1969-12-31T23:59:59.999999999",
  ]);
  expect(Object.entries(items[3].v)).toEqual([["__proto__", true]]);
});

it.each([undefined, { n: "INT32", list: [{ id: "INT64" }], value: "STRING" }])(
  "reads a VARIANT that is shredded as %j",
  async (shredding) => {
    const data = [
      { n: 0, value: "é".repeat(70), list: [{ id: 2n ** 60n, other: [1.5, null] }, 3], rest: false },
      { n: "text" },
      { n: null },
      [],
      0,
      null,
    ];

    expect((await read({ columnData: [{ name: "v", data, type: "VARIANT", shredding }] })).map(({ v }) => v)).toEqual(
      data,
    );
  },
);

it("reads every key of a MAP, and rejects a row that has one twice", async () => {
  const members = [
    { name: "key_value", repetition_type: "REPEATED", num_children: 2 },
    { ...binary("key"), converted_type: "UTF8" },
    { name: "value", type: "INT32", repetition_type: "OPTIONAL" },
  ];
  const pairs = (...keys: string[]) => keys.map((key, value) => ({ key, value }));

  const [first, empty, twice] = await stored(members, [pairs("a", "__proto__"), pairs(), pairs("a", "a")], {
    converted_type: "MAP",
    num_children: 1,
  });

  expect(JSON.stringify([first, empty])).toBe('[{"v":{"a":0,"__proto__":1}},{"v":{}}]');
  expect(JSON.stringify(twice)).toContain("is the key of two values");
});

it("admits only the minor version of hyparquet that is tested, since it calls that library's own decoders", () => {
  const manifest = (path: string) => JSON.parse(readFileSync(new URL(path, import.meta.url), "utf8"));
  const { version } = manifest("../../node_modules/hyparquet/package.json");

  expect(manifest("../../package.json").peerDependencies.hyparquet).toBe(`~${version.replace(/\d+$/, "0")}`);
});
