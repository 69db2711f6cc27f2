import { rmSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { decimal, iterableReader, job, lateBound, sequenceReader, step, type ItemReader } from "batchwright";
import {
  copybookReader,
  csvReader,
  field,
  fixedWidthReader,
  jsonLinesReader,
  jsonReader,
  regexReader,
  total,
  xlsxReader,
  xlsxWriter,
  xmlReader,
} from "batchwright/files";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { replayBatch } from "./support.ts";

const skip = { limit: 9 };
const fields = { n: field.integer(), name: field.text() };
const slots = { n: field.integer({ width: 3 }), name: field.text({ width: 4 }) };
const trailer = { prefix: "T", fields: { count: field.integer() }, totals: { count: total.count() } };
const copybook = "       01 R.\n           05 NAME PIC X(3).\n";
const fix = (text: string) => text.replaceAll("bad", "007").replace("626164", "303037");

type Case = [
  name: string,
  file: string,
  content: string | Buffer,
  reader: (path: string) => ItemReader<unknown>,
  item: unknown,
];

const CASES: Case[] = [
  [
    "CSV whose other rows showed a decimal comma and the day first",
    "in.csv",
    "n;amount;day\n1;12,50;25/03/2026\n2;7,25;26/03/2026\nbad;1.234;03/04/2026\n",
    (path) => csvReader(path, { fields: { n: field.integer(), amount: field.decimal(), day: field.date() } }),
    { n: 7, amount: "1234", day: "2026-04-03" },
  ],
  [
    "gzip CSV in Latin-1, with skipped lines and a line break in a value",
    "in.csv.gz",
    gzipSync(Buffer.from('Report\nn,name\n1,a\nbad,"é\nb"\n', "latin1")),
    (path) => csvReader(path, { fields, skipLines: 1, encoding: "windows-1252" }),
    { n: 7, name: "é\nb" },
  ],
  [
    "CSV between a header record and a trailer",
    "in.csv",
    "H,x\n1,a\nbad,b\nT,2\n",
    (path) =>
      csvReader(path, { fields, header: false, headerRecord: { prefix: "H", fields: { id: field.text() } }, trailer }),
    { n: 7, name: "b" },
  ],
  [
    "fixed width",
    "in.txt",
    "001anna\nbadbert\n",
    (path) => fixedWidthReader(path, { fields: slots }),
    { n: 7, name: "bert" },
  ],
  [
    "regex lines",
    "in.log",
    "1 a\nbad b\n",
    (path) => regexReader(path, { pattern: /^(?<n>\w+) (?<name>\w+)$/, fields }),
    { n: 7, name: "b" },
  ],
  [
    "JSON Lines with a schema",
    "in.jsonl",
    '{"n":"1"}\n{"n":"bad"}\n',
    (path) => jsonLinesReader(path, { schema: z.object({ n: z.coerce.number() }) }),
    { n: 7 },
  ],
  [
    "a JSON array",
    "in.json",
    '{"a":[{"n":1},\n{\n"n":"bad",\n"big":12345678901234567890}]}',
    (path) => jsonReader(path, { at: "a" }),
    { n: "007", big: 12345678901234567890n },
  ],
  [
    "XML with a namespace and an inherited value",
    "in.xml",
    '<f xmlns:x="urn:x"><b id="1"><x:o><n>1</n></x:o></b><b id="2"><x:o><n>bad</n></x:o></b></f>',
    (path) => xmlReader(path, { element: "b/p:o", namespaces: { p: "urn:x" }, inherit: { batch: "b/@id" } }),
    { n: "007", batch: "2" },
  ],
  [
    "a copybook",
    "in.dat",
    "onebad",
    (path) => copybookReader(path, { copybook, encoding: "windows-1252" }),
    { NAME: "007" },
  ],
  [
    "the second, late-bound reader of a sequence",
    "in.csv",
    "n,name\nbad,b\n",
    (path) => sequenceReader([iterableReader(() => [1]), lateBound(() => csvReader(path, { fields }))]),
    { n: 7, name: "b" },
  ],
];

describe("a replayed reject", () => {
  it.each(CASES)("is parsed as it was in %s, which need not be there", async (_, name, content, reader, item) => {
    const { launcher, file, post, posted, replay, corrected, states } = await replayBatch();
    const path = file(name, content);
    const load = job("load", { steps: [step("load", { skip }).read(reader(path)).write(post)] });
    await launcher.run(load);
    rmSync(path);
    posted.length = 0;

    await replay(load);
    expect([await states(), posted]).toEqual([["failed"], []]);
    await replay(load, await corrected(fix));
    expect([await states(), posted]).toEqual([["resolved"], [item]]);
  });

  it("is parsed as it was in a workbook", async () => {
    const { launcher, path, post, posted, replay, corrected } = await replayBatch();
    const rows = [
      [1, "12,50", "x"],
      [2, "7,25", "y"],
      ["bad", "1.234", null],
      ["bad", 1.234, "z"],
    ].map(([n, value, note]) => ({ n, value, note }));
    const typed = { n: field.integer(), value: field.decimal(), note: field.text().optional() };
    const load = job("load", {
      steps: [
        step("make")
          .read(iterableReader(() => rows))
          .write(xlsxWriter(path("in.xlsx"))),
        step("load", { skip })
          .read(xlsxReader(path("in.xlsx"), { fields: typed }))
          .write(post),
      ],
    });
    await launcher.run(load);
    await replay(load, await corrected(fix));
    expect(posted.slice(2)).toEqual([
      { n: 7, value: "1234", note: null },
      { n: 7, value: "1.234", note: "z" },
    ]);
  });

  it("has the types that it was read with, if its source has no text", async () => {
    const { launcher, post, posted, replay, corrected, rejects } = await replayBatch();
    class Money {
      cents = 1;
    }
    const typed = () => ({
      id: 2n ** 60n,
      at: new Date(0),
      fee: decimal("1.10"),
      raw: Buffer.from("x"),
      tags: new Map([[1n, new Set([2])]]),
      rate: Infinity,
    });
    const load = job("load", {
      steps: [
        step("load", { skip })
          .read(
            iterableReader<{ name: string; seen?: number }>(() => [
              { name: "bad", ...typed() },
              { name: "bad", money: new Money() },
            ]),
          )
          .process((item) => Object.assign(item, { seen: (item.seen ?? 0) + 1 }))
          .write(post),
      ],
    });
    await launcher.run(load);
    await replay(load, await corrected(fix));
    expect(posted).toEqual([{ name: "007", ...typed(), seen: 1 }]);
    expect((await rejects())[1]?.replay).toMatchObject({
      state: "failed",
      error: expect.stringContaining("money was a Money"),
    });
  });

  it("stays open while it may not be the record that was meant", async () => {
    const { launcher, file, post, posted, replay, corrected, rejects } = await replayBatch();
    const ownText: ItemReader<string> = {
      open: (done) => ({
        read: () =>
          done ? null : ((done = true), { records: ["bad"], origin: () => ({ source: "own", raw: "bad" }) }),
        position: () => done,
      }),
    };
    const load = job("load", {
      steps: [
        step("load", { skip })
          .read(sequenceReader([csvReader(file("in.csv", "n,name\n1,a\nbad,\0\n"), { fields }), ownText]))
          .write(post),
      ],
    });
    await launcher.run(load);
    await replay(load, await corrected(fix));
    expect(posted).toHaveLength(1);
    expect((await rejects()).map((each) => each.replay?.error)).toEqual([
      expect.stringContaining("NUL"),
      expect.stringContaining("reread()"),
    ]);
  });
});
