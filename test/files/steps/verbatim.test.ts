import { compositeWriter, lateBound, routingWriter, sequenceReader, step } from "batchwright";
import { csvReader, csvWriter, field, fixedWidthReader, jsonReader, splitWriter, verbatim } from "batchwright/files";
import { describe, expect, test } from "vitest";
import { failAfter, testSteps } from "./run-steps.ts";

const fields = { id: field.integer() };

describe("verbatim() as a step's writer", () => {
  test("copies the records that can be read, across restarts", async () => {
    const { run, failure, path, read } = await testSteps({
      "0.csv": "",
      "1.csv": '\uFEFFid;note\r\n"1";=é\r\nx;bad\r\n\r\n02;"a\nb"\r\n',
      "2.csv": "id;note\n3; c ",
    });
    const copy = (listeners = []) =>
      step("copy", { chunkSize: 1, skip: { limit: 1 }, listeners })
        .read(lateBound(() => csvReader(path("?.csv"), { fields })))
        .write(verbatim(path("out")));
    for (let restart = 0; restart < 3; restart++) await failure(copy([failAfter("copy", 1)]));
    await run(copy());
    expect(read("out")).toBe('\uFEFFid;note\r\n"1";=é\r\n02;"a\nb"\r\n3; c \r\n');
  });

  test("copies a sequence with its records' line end, whatever a value holds, and refuses to mix dialects", async () => {
    const { run, failure, path, read } = await testSteps({ a: 'id,n\n1,"a\r\nb"\n', b: "id,n\n02,c\n" });
    const copy = (name, options = {}) =>
      step(name, { chunkSize: 1 })
        .read(sequenceReader([csvReader(path("a"), { fields }), csvReader(path("b"), { fields, ...options })]))
        .write(verbatim(path(name)));
    expect(await failure(copy("mixed", { escape: "\\" }))).toMatch("cannot mix files that differ in");
    await run(copy("out"));
    expect(read("out")).toBe('id,n\n1,"a\r\nb"\n02,c\n');
  });

  test("makes no origin for a usual record, which would cost more than copying it", async () => {
    const { run, path, read } = await testSteps({ "in.csv": "id,n\n1,a\n2,b\n" });
    const reader = csvReader(path("in.csv"), { fields });
    let asked = 0;
    const counted = (batch) =>
      batch && { ...batch, origin: Object.assign((at) => (asked++, batch.origin(at)), batch.origin) };
    const open = async (position, scope) => {
      const opened = await reader.open(position, scope);
      return { ...opened, read: async (limit) => counted(await opened.read(limit)) };
    };
    await run(
      step("copy")
        .read({ ...reader, open })
        .write(verbatim(path("out"))),
    );
    expect([read("out"), asked]).toEqual([read("in.csv"), 0]);
  });

  test("takes its share of a split, a route and a composite", async () => {
    const { run, path, read } = await testSteps({ "in.csv": 'id,n\n01,a\n"2",b\n1,c\n' });
    const routes = { odd: verbatim(path("odd")), even: csvWriter(path("even")) };
    const writers = [
      splitWriter({ by: "id", to: (name) => verbatim(path(name)) }),
      routingWriter(({ id }) => (id % 2 ? "odd" : "even"), routes),
    ];
    await run(
      step("split")
        .read(csvReader(path("in.csv"), { fields }))
        .write(compositeWriter(writers)),
    );
    expect(["1", "2", "odd", "even"].map(read)).toEqual(["id,n\n01,a\n1,c\n", 'id,n\n"2",b\n', read("1"), "id\n2\n"]);
  });

  test("copies the right records in a split that is given only some of a chunk", async () => {
    const { run, path, read } = await testSteps({ "in.csv": "id,n\n0,a\n1,b\n0,c\n2,d\n1,e\n" });
    const routes = { none: () => undefined, some: splitWriter({ by: "id", to: (name) => verbatim(path(name)) }) };
    await run(
      step("split")
        .read(csvReader(path("in.csv"), { fields }))
        .write(routingWriter(({ id }) => (id ? "some" : "none"), routes)),
    );
    expect(["1", "2"].map(read)).toEqual(["id,n\n1,b\n1,e\n", "id,n\n2,d\n"]);
  });

  test("resumes a split whose chunks overlap, and which opens files on the way", async () => {
    const lines = Array.from({ length: 40 }, (_, at) => `${at % (1 + (at >> 3))},${at}\n`);
    const { run, failure, path, read } = await testSteps({ "in.csv": `id,n\n${lines.join("")}` });
    const split = (maxOutputs) =>
      step("split", { chunkSize: 3 })
        .read(csvReader(path("in.csv"), { fields }))
        .write(splitWriter({ by: "id", maxOutputs, to: (name) => verbatim(path(name)) }));

    expect(await failure(split(3))).toMatch(/limit of 3/);
    await run(split(9));

    for (const id of "01234") expect(read(id)).toBe(`id,n\n${lines.filter((line) => line[0] === id).join("")}`);
  });

  test("refuses a processor, a reader of other than lines, and files with other separators", async () => {
    const { failure, path } = await testSteps({ "a.csv": "1,a\n", "b.csv": "2;b\n", "in.json": "[1]" });
    const [reader, to] = [
      csvReader(path("*.csv"), { header: false, fields: { ...fields, n: field.text() } }),
      verbatim(path("out")),
    ];
    expect(
      await failure(
        step("a")
          .read(reader)
          .process((item) => item)
          .write(to),
      ),
    ).toMatch("can have no processor");
    expect(
      await failure(
        step("b")
          .read(jsonReader(path("in.json")))
          .write(to),
      ),
    ).toMatch("needs a reader of CSV");
    expect(await failure(step("c").read(reader).write(to))).toMatch("b.csv:1: this file's separator is not the first");
  });

  test("refuses to mix decimal marks, or lines with records that have no line ends", async () => {
    const { failure, run, path, read } = await testSteps({
      "1.csv": "id;n\n1;1,50\n2;2,25\n3;3,75\n",
      "2.csv": "id;n\n4;4.50\n5;5.25\n6;6.75\n",
      "1.dat": "1a  2b  ",
      "2.dat": "3c  4d  ",
      "3.dat": "5e\n6f\n",
    });
    const copy = (name, reader) =>
      step(name)
        .read(reader)
        .write(verbatim(path(name)));
    const amounts = csvReader(path("*.csv"), { fields: { ...fields, n: field.decimal() } });
    expect(await failure(copy("marks", amounts))).toMatch("2.csv:2: this file's decimal mark or date order is not");

    const slots = { id: field.integer({ width: 1 }), n: field.text({ width: 3 }).sensitive() };
    const records = (glob) => fixedWidthReader(path(glob), { fields: slots });
    expect(await failure(copy("ends", records("*.dat")))).toMatch("3.dat:1: this file's line end is not");
    await run(copy("unbroken", records("[12].dat")));
    expect(read("unbroken")).toBe("1a  2b  3c  4d  ");
  });
});
