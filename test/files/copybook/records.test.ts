import { readFileSync } from "node:fs";
import { join } from "node:path";
import { decimal, job, partitioned, step } from "batchwright";
import { copybookReader, copybookWriter, field, fileParts, mergedOutput, total } from "batchwright/files";
import { checkReader, checkWriter } from "batchwright/testing";
import { describe, expect, test } from "vitest";
import { range, testBatch } from "../../support/batch.ts";
import { testProject } from "../../support/processes.ts";
import { directory, fileWith, readAll, writeAll } from "../drive.ts";

const described = (entries, more = {}) => ({ copybook: `01 R.\n${entries}`, encoding: "ibm037", ...more });
const fileOf = (hex) => fileWith(Buffer.from(hex.replaceAll(" ", ""), "hex"), "in.dat");
const read = (hex, options) => readAll(copybookReader(fileOf(hex), options));

async function written(items, options) {
  const path = join(directory(), "out.dat");
  await writeAll(copybookWriter(path, options), [items]);
  return path;
}

const hexOf = async (items, options) => readFileSync(await written(items, options), "hex").toUpperCase();

describe("a value", () => {
  test.for([
    ["PIC X(4)", "40C19F40", " A€", { encoding: "ibm1140" }],
    ["PIC S999", "F1F2D1", -121],
    ["PIC S999", "F1F2C0", 120, { encoding: "ibm273" }],
    ["PIC S9V99 LEADING SEPARATE", "60F0F0F5", "-0.05"],
    ["PIC S9(4)V99 COMP-3", "0123456D", "-1234.56"],
    ["PIC S9(9)V99 COMP-3", "00100200305C", "1002003.05"],
    ["PIC S9(9)V99 COMP-3", "00001000700C", "10007.00"],
    ["PIC S9(9)V99 COMP-3", "02147483648D", "-21474836.48"],
    ["PIC 9(17) COMP-3", "99999999999999999F", 99_999_999_999_999_999n],
    ["PIC 99PP COMP-3", "012F", 1200],
    ["PIC SVPP9 COMP", "FFFB", "-0.005"],
    ["PIC 9(4) COMP-5", "FFFF", 65_535],
    ["PIC 99 BLANK WHEN ZERO", "4040", 0],
    ["PIC ZZ9.9-", "40F1F24BF560", "-12.5"],
    ["COMP-1", "C276A000", -118.625, { floats: "ibm" }],
    ["COMP-2", "401999999999999A", 0.1, { floats: "ibm" }],
    ["PIC S999 COMP-3", "0000", null, { nullIf: ["low-values"] }],
    ["PIC 9(8)", "F2F0F2F6F0F1F3F1", "2026-01-31", { fields: { A: field.date({ format: "YYYYMMDD" }) } }],
    ["PIC S9(9) COMP-3", "020260131C", "2026-01-31", { fields: { A: field.date({ format: "YYYYMMDD" }) } }],
    ["PIC S9(16) COMP-3", "09007199254740991D", -9_007_199_254_740_991n],
    ["PIC S9(16) COMP-3", "09007199254740993C", 9_007_199_254_740_993n],
    ["PIC 9(9) COMP-5", "FEFFFFFF", 4_294_967_294, { littleEndian: true }],
    ["PIC X(3) JUST", "4040C1", "A"],
    ["PIC 999", "F0F0F7", "007", { fields: { A: field.text() } }],
    ["PIC 999", "404040", null, { fields: { A: field.integer().optional() } }],
    ["PIC 9V999 COMP-3", "01234F", decimal("1.234"), { fields: { A: field.decimal({ as: "Decimal" }) } }],
  ] as const)("in %s with the bytes %s is read and written", async ([clauses, hex, A, more]) => {
    const options = described(`05 A ${clauses}.`, more);
    expect(await read(hex, options)).toEqual([{ A }]);
    expect(await hexOf([{ A }], options)).toBe(hex);
  });

  test.for([
    ["PIC S999 COMP-3", "1A3C", "have a bad digit"],
    ["PIC S999 COMP-3", "1234", "have a bad sign"],
    ["PIC S99 COMP-3", "123C", "have more digits than the picture"],
    ["PIC 999 COMP-3", "123D", "have a minus sign, and the picture has no S"],
    ["PIC S999", "F1C2F3", "have a bad digit"],
    ["PIC 999", "F1F2C3", "have a bad digit"],
    ["PIC S999", "F1F243", "have a bad sign"],
    ["PIC S9 TRAILING SEPARATE", "F140", "have a bad sign"],
    ["PIC ZZ9", "F140F1", "have a bad digit or sign"],
    ["PIC 99", "4040", "have a bad digit. If they mean no value, set `nullIf`"],
  ])("in %s with the bytes %s makes a bad record that names it and shows them", async ([clauses, hex, reason]) => {
    expect(await read(`C1${hex}`, described(`05 FILLER PIC X. 05 A ${clauses}.`))).toEqual([
      { error: `Column "A", at offset 1: the bytes "${hex}" ${reason}.`, line: 1, raw: `C1${hex}` },
    ]);
  });

  test.for([
    ["PIC X(2)", "abc", "takes 3 bytes"],
    ["PIC X(2)", "€", "cannot be written"],
    ["PIC X(2)", undefined, "has no value"],
    ["PIC 99", 100, "does not fit PIC 99"],
    ["PIC 99 COMP-3", -1, "does not fit"],
    ["PIC 9(4) COMP", 10_000, "does not fit"],
    ["PIC S9(4) COMP-5", 32_768, "does not fit"],
    ["PIC 9V9", "1.25", "does not fit"],
    ["PIC 9PP", 150, "does not fit"],
    ["PIC 9(4)", "1,500", "is not a number"],
    ["PIC 9(4)V99", "1.2.3", "is not a number"],
    ["PIC 9(4)V99", "-.", "is not a number"],
    ["PIC 9(4)", "", "is not a number"],
    ["PIC S9(15) COMP-3", 1e15, "does not fit"],
    ["COMP-1", 0.1, "is not exactly a float"],
    ["PIC X OCCURS 2", ["a"], "has 1 entries, and OCCURS says 2"],
  ] as const)("that does not fit %s, such as %j, is refused", async ([clauses, A, reason]) => {
    const writing = written([{ A }], described(`05 A ${clauses}.`, { floats: "ieee" }));
    await expect(writing).rejects.toThrow(new RegExp(`^Column "A": .*${reason}`));
  });
});

describe("REDEFINES", () => {
  const entries = "05 T PIC X. 88 IS-NUMBER VALUE 'N' 'P' THRU 'R'. 05 A PIC XX. 05 N REDEFINES A PIC S99.";

  test("gives every view unless one is chosen, and writes views only if they agree", async () => {
    const options = described(entries, { conditions: true });
    const [both, bad] = await read("D8F1F2 E3C1C2", options);
    expect(both).toEqual({ T: "Q", "IS-NUMBER": true, A: "12", N: 12 });
    expect(bad.error).toContain("choose it with `redefines` for A");
    expect(await hexOf([both], options)).toBe("D8F1F2");
    await expect(written([{ ...both, N: 13 }], options)).rejects.toThrow("another view gives its bytes another value");
  });

  test.for([
    ["a field", { by: "T", when: { N: "N", T: "A" } }],
    ["a function", (record) => (record["IS-NUMBER"] ? "N" : record.T === "T" ? "A" : undefined)],
  ])("chosen by %s gives one view, and writes none that would be read as another", async ([, choice]) => {
    const options = described(entries, { redefines: { A: choice } });
    const [number, text, unknown] = await read("D5F1D2 E3C1C2 E7C1C2", options);
    expect([number, text]).toEqual([
      { T: "N", N: -12 },
      { T: "T", A: "AB" },
    ]);
    expect(unknown.error).toContain("chooses none of A, N");
    expect(await hexOf([number, text], options)).toBe("D5F1D2E3C1C2");
    await expect(written([{ T: "T", N: 1 }], options)).rejects.toThrow("would be read as A");
  });

  test.for([
    ["PIC 99", "F0F1", "01"],
    ["PIC XX", "C140", "A "],
  ])("chosen by a field in %s takes a value as the record spells it", async ([picture, hex, value]) => {
    const redefines = { A: { by: "T", when: { [value]: "N" }, otherwise: "A" } };
    const options = described(`05 T ${picture}. 05 A PIC X. 05 N REDEFINES A PIC 9.`, { redefines });
    expect(await read(`${hex}F7`, options)).toMatchObject([{ N: 7 }]);
  });

  test.for([
    ["in a copybook without level 01", "05 A PIC XXXX. 05 B REDEFINES A PIC XX."],
    ["of level 01", "01 A PIC XXXX. 01 B REDEFINES A PIC XX."],
  ])("%s leaves the record its length if a shorter view is chosen", async ([, copybook]) => {
    const options = { copybook, encoding: "ibm037", redefines: { A: "B" } };
    expect(await read("C1C24040 C3C44040", options)).toEqual([{ B: "AB" }, { B: "CD" }]);
    expect(await hexOf([{ B: "AB" }], options)).toBe("C1C24040");
  });

  test("in a copybook without level 01 is not shifted by a table in the first view", () => {
    const copybook = "05 N PIC 9. 05 A. 10 T PIC X OCCURS 3 DEPENDING ON N. 05 B REDEFINES A PIC XXX.";
    expect(() => copybookReader("in", { copybook, encoding: "ibm037" })).toThrow("within a REDEFINES");
  });

  test("is chosen anew in each entry of a table, and among records of several lengths", async () => {
    const copybook = `01 ONE. 05 KIND PIC X. 05 E OCCURS 2.\n${entries.replaceAll("05 ", "10 ")}\n01 TWO. 05 KIND PIC X.`;
    const redefines = {
      ONE: { by: "KIND", when: { 1: "ONE", 2: "TWO" } },
      A: { by: "T", when: { N: "N" }, otherwise: "A" },
    };
    const options = { copybook, encoding: "ibm037", recordFormat: "variable", redefines };
    const items = [
      {
        ONE: {
          KIND: "1",
          E: [
            { T: "N", N: 1 },
            { T: "X", A: "AB" },
          ],
        },
      },
      { TWO: { KIND: "2" } },
    ];
    const hex = "000B0000F1D5F0C1E7C1C200050000F2";
    expect([await read(hex, options), await hexOf(items, options)]).toEqual([items, hex]);
  });
});

const copybook = `
01 HEAD. 05 FILLER PIC X. 05 DAY-NO PIC 999. 05 RECORDS PIC 999.
01 BODY. 05 KIND PIC X. 05 AMOUNT PIC S999V99. 05 N PIC 9.
   05 TAG PIC XX OCCURS 0 TO 3 DEPENDING ON N. 05 NOTE PIC XXX.
01 TAIL. 05 KIND PIC X. 05 SUM-OF PIC S9(7)V99.`;
const headerRecord = { record: "HEAD", prefix: "H", values: { "DAY-NO": 31 }, totals: { RECORDS: total.count() } };
const trailer = { record: "TAIL", prefix: "T", totals: { "SUM-OF": total.sum("AMOUNT") } };
const itemsOf = (count) =>
  range(1, count).map((n) => ({
    KIND: "D",
    AMOUNT: `-${n}.50`,
    N: n % 4,
    TAG: ["ä", "bb", "c"].slice(0, n % 4),
    NOTE: "x",
  }));

describe.for(["fixed", "variable", "blocked", "lines", "unframed"])("%s records", (recordFormat) => {
  const common = { copybook, encoding: "ibm273", recordFormat, occurs: "shift", blockSize: 50 };
  const controlled = { ...common, headerRecord, trailer };
  const plain = { ...common, redefines: { BODY: "BODY" } };

  test("pass checkWriter and checkReader, between a header and a trailer with totals", { tags: "slow" }, async () => {
    const items = itemsOf(3);
    await expect(
      checkWriter({ writer: (folder) => copybookWriter(join(folder, "out"), controlled), items }),
    ).resolves.toBeUndefined();
    const path = await written(items, controlled);
    await expect(
      checkReader({ reader: (more) => copybookReader(path, { ...controlled, ...more }), expected: items }),
    ).resolves.toBeUndefined();
  });

  test("are refused if a total is wrong, or the file is cut short", async () => {
    const hex = await hexOf(itemsOf(3), controlled);
    await expect(read(hex.replace("F1F5D0", "F2F5D0"), controlled)).rejects.toThrow(
      "SUM-OF is -7.50 in the trailer and -8.50 in the records",
    );
    await expect(read(hex.slice(0, -6), controlled)).rejects.toThrow(/cut short|trailer cannot be read/);
  });

  test("are read in parts, and written again as one file", { tags: "slow" }, async () => {
    const [path, copy] = [await written(itemsOf(40), plain), join(directory(), "copy")];
    const parts = fileParts(copybookReader(path, plain), { parts: 3 });
    // Blocks cannot be merged.
    const target = { ...plain, recordFormat: recordFormat.replace("blocked", "variable") };
    const output = mergedOutput(copybookWriter(copy, target));
    const copying = partitioned("copy", {
      by: parts,
      step: (part) => step("part").read(parts.reader(part)).write(output.part),
    });
    const { launcher } = await testBatch("sqlite");
    await launcher.run(job("parts", { steps: [copying, output.merge("merge")] }), {});
    expect(readFileSync(copy, "hex").toUpperCase()).toBe(await hexOf(itemsOf(40), target));
  });

  test("that are bad can be put in a row, as their origins have them, and read again", async () => {
    const hex = (await hexOf(itemsOf(5), plain)).replace(/F([24])F5D0/g, "F$1FAD0");
    const rejects = (await read(hex, plain)).filter(({ error }) => error);
    expect(rejects.map(({ line }) => line)).toEqual([2, 4]);
    const mended = rejects.map(({ raw }) => raw.replace("FAD0", "F5D0")).join("");
    expect(await read(mended, plain)).toEqual([itemsOf(5)[1], itemsOf(5)[3]]);
  });
});

test("a total over a key that the items lack, and a choice among one record, are refused", () => {
  const options = { copybook, encoding: "ibm273", occurs: "shift" } as const;
  expect(() => copybookWriter("out", { ...options, trailer, redefines: { BODY: () => "BODY" } })).toThrow(
    'The total "SUM-OF" adds up "AMOUNT", and the items have only',
  );
  expect(() => copybookReader("in", { ...options, headerRecord, trailer, redefines: { BODY: () => "BODY" } })).toThrow(
    "nothing to choose",
  );
});

test("a second header record is refused", async () => {
  const options = {
    copybook: "01 HEAD. 05 KIND PIC X. 05 DAY-NO PIC 99. 01 BODY. 05 NAME PIC XXX.",
    encoding: "ibm037",
    headerRecord: { record: "HEAD", prefix: "H" },
  };
  expect(await read("C8F0F1 C8C1D5", options)).toEqual([{ NAME: "HAN" }]);
  await expect(read("C8F0F1 C8C1D5 C8F0F2", options)).rejects.toThrow("this is a second header record");
});

test("a variable record that has more entries than its counter says is bad, unless its table is full", async () => {
  const options = described("05 N PIC 9. 05 T PIC X OCCURS 3 DEPENDING ON N.", { recordFormat: "variable" });
  expect(await read("00060000F1C1 00070000F1C1C2 00080000F1C14040", options)).toMatchObject([
    { T: ["A"] },
    { error: expect.stringContaining("its counters make it 2") },
    { T: ["A"] },
  ]);
});

test.for([
  ["lines", "fixed", "C1C215 C3C415", "05 A PIC XX."],
  ["blocked", "variable", "000E0000 00050000C1 00050000C2", "05 A PIC X. 05 FILLER PIC X(20)."],
])(
  "a file that is %s is not taken for %s, though its sizes would allow that",
  async ([format, recordFormat, hex, entries]) => {
    await expect(read(hex, described(entries, { recordFormat }))).rejects.toThrow(`recordFormat: "${format}"`);
  },
);

test("a variable record may start with its own length", async () => {
  const options = described("05 LL PIC 9(4) COMP. 05 ZZ PIC 9(4) COMP. 05 A PIC X.", { recordFormat: "variable" });
  expect(await read("00090000 00050000C1", options)).toEqual([{ LL: 5, ZZ: 0, A: "A" }]);
});

test.for(["out.gz", "out.zip"])("fixed records go through %s", async (name) => {
  const [path, options] = [join(directory(), name), described("05 A PIC X(7).")];
  const member = name.endsWith("zip") ? "*" : undefined;
  await writeAll(copybookWriter(path, options), [[{ A: "one" }, { A: "two" }]]);
  expect(await readAll(copybookReader(path, { ...options, member }))).toEqual([{ A: "one" }, { A: "two" }]);
});

test("blocks have IBM's descriptor words, and are as full as they can be", async () => {
  const options = described("05 A PIC X.", { recordFormat: "blocked", blockSize: 15 });
  const hex = "000E0000 00050000C1 00050000C2 00090000 00050000C3";
  expect(await hexOf([{ A: "A" }, { A: "B" }, { A: "C" }], options)).toBe(hex.replaceAll(" ", ""));
  await expect(read("00050000C1 00050100C2", { ...options, recordFormat: "variable" })).rejects.toThrow(
    ":2: the bytes 00050100 are no record descriptor word",
  );
});

test("a line may have lost its last spaces, and no value may hold a line end", async () => {
  const options = described("05 N PIC 9. 05 A PIC XXX.", { encoding: "ascii", recordFormat: "lines" });
  expect(await readAll(copybookReader(fileWith("1a\r\n2\n3abcd\n4abc"), options))).toMatchObject([
    { N: 1, A: "a" },
    { N: 2, A: "" },
    { error: expect.stringContaining("5 bytes long") },
    { N: 4, A: "abc" },
  ]);
  expect(await readAll(copybookReader(fileWith("1a\n2ab"), options))).toMatchObject([
    { A: "a" },
    { error: expect.stringContaining("cut short") },
  ]);
  await expect(written([{ N: 1, A: "a\nb" }], options)).rejects.toThrow("holds a line end");
});

test(
  "rejects are shown without a sensitive value, and exported as the bytes that they were",
  { tags: "slow" },
  async () => {
    const options = JSON.stringify(
      described("05 G. 10 CARD PIC X(6). 05 BIN REDEFINES G PIC X(5). 05 N PIC 9 COMP-3."),
    );
    const [good, bad, refused] = ["F1F1F1F1F1F11F", "F2F2F2F2F2F200", "F4F5F6F7F8F93F"];
    const { cli, path } = testProject({
      in: Buffer.from(good + bad + refused, "hex"),
      "job.js": `import { job, step, ValidationError } from "batchwright";
      import { copybookReader, field } from "batchwright/files";
      const reader = copybookReader("in", { ...${options}, fields: { CARD: field.text().sensitive() } });
      export default job("load", { steps: [step("load", { skip: { limit: 9 } }).read(reader).process((item) => {
        if (item.N === 3) throw new ValidationError("No card " + item.G.CARD + " of " + item.BIN);
        return item;
      }).write(() => {})] });`,
    });
    expect(await cli("run job.js")).toMatchObject({ code: 0 });
    const { stdout } = await cli("rejects 1 --json");
    expect(stdout).toContain("No card ***");
    expect(stdout).not.toMatch(/45678|F4F5|F2F2/);
    await cli("rejects 1 --export out");
    expect(readFileSync(path("out"), "hex").toUpperCase()).toBe(bad + refused);
  },
);
