// @module-tag slow
import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { endianness } from "node:os";
import { join } from "node:path";
import { copybookReader, copybookWriter } from "batchwright/files";
import { expect, test } from "vitest";
import { range } from "../../support/batch.ts";
import { directory, readAll, writeAll } from "../drive.ts";
import { randomCopybook } from "./random-copybooks.ts";

const SEED = Number(process.env.BATCHWRIGHT_TEST_SEED ?? 1);
const COPYBOOKS = Number(process.env.BATCHWRIGHT_TEST_COPYBOOKS ?? 30);

/** For each copybook, it writes the records to NAME.theirs, and holds those of NAME.ours against the same values. */
function programOf(cases) {
  const write = ({ moves }) => [
    "MOVE SPACES TO AREA-A",
    ...moves.map(({ target, literal }) => `MOVE ${literal} TO ${target}`),
    "MOVE FUNCTION LENGTH (FUNCTION TRIM (AREA-A TRAILING)) TO LEN",
    "WRITE BUF FROM AREA-A",
  ];
  // An edited field is compared as text, so its value is taken out first. GnuCOBOL overlooks a DB there.
  const check = ({ moves }) => [
    "READ F INTO AREA-A",
    ...moves
      .filter(({ clauses }) => !/DB/.test(clauses))
      .flatMap(({ target, literal, isEdited }) => [
        isEdited ? `MOVE ${target} TO PLAIN IF PLAIN` : `IF ${target}`,
        `NOT = ${literal}`,
        `DISPLAY "${target} differs" END-IF`,
      ]),
  ];
  const paragraphs = cases.flatMap(({ name, records }) => [
    `SET ADDRESS OF ${name} TO ADDRESS OF AREA-A`,
    `MOVE "${name}.theirs" TO PATH OPEN OUTPUT F`,
    ...records.flatMap(write),
    `CLOSE F MOVE "${name}.ours" TO PATH OPEN INPUT F`,
    ...records.flatMap(check),
    "CLOSE F.",
  ]);
  return [
    "IDENTIFICATION DIVISION. PROGRAM-ID. BOTH.",
    "ENVIRONMENT DIVISION. INPUT-OUTPUT SECTION. FILE-CONTROL.",
    "SELECT F ASSIGN USING PATH.",
    "DATA DIVISION. FILE SECTION.",
    "FD F RECORD VARYING FROM 1 TO 30000 DEPENDING ON LEN.",
    "01 BUF PIC X(30000).",
    "WORKING-STORAGE SECTION.",
    "01 PATH PIC X(40). 01 LEN PIC 9(5). 01 PLAIN PIC S9(9)V99.",
    "01 AREA-A PIC X(30000).",
    "LINKAGE SECTION.",
    ...cases.map(({ name }) => `COPY "${name}.cpy".`),
    "PROCEDURE DIVISION.",
    ...paragraphs,
    'DISPLAY "done" STOP RUN.',
  ]
    .map((line) => `       ${line}\n`)
    .join("");
}

const DIALECTS = [
  ["ibm", "shift", ["-fsign=EBCDIC", "-std=ibm", "-fodoslide"]],
  ["ascii", "full", ["-fsign=ASCII", "-fcomplex-odo", "-fbinary-size=2-4-8"]],
] as const;

test.skipIf(spawnSync("cobc", ["--version"]).error).for(DIALECTS)(
  "GnuCOBOL writes what we read and reads what we write, for random copybooks with %s signs and `occurs: %j`",
  async ([overpunch, occurs, flags]) => {
    const cwd = directory();
    const cases = range(1, COPYBOOKS).map((number) => {
      const { name, copybook, redefines, record } = randomCopybook(SEED, number);
      const framing = { recordFormat: "variable", rdw: { countsItself: false }, occurs } as const;
      const options = {
        copybook,
        encoding: "ascii",
        redefines,
        overpunch,
        littleEndian: endianness() === "LE",
        ...framing,
      };
      const records = range(1, 2).map(record);
      return { name, options, records, items: records.map(({ item }) => item) };
    });
    for (const { name, options, items } of cases) {
      writeFileSync(join(cwd, `${name}.cpy`), options.copybook);
      await writeAll(copybookWriter(join(cwd, `${name}.ours`), options), [items]);
    }
    writeFileSync(join(cwd, "both.cob"), programOf(cases));
    execFileSync("cobc", ["-x", "-w", "-O0", ...flags, "both.cob"], { cwd });

    expect.soft(execFileSync(join(cwd, "both"), { cwd, encoding: "utf8", timeout: 60_000 })).toBe("done\n");
    for (const { name, options, items } of cases) {
      const [ours, theirs] = ["ours", "theirs"].map((side) => join(cwd, `${name}.${side}`));
      expect(await readAll(copybookReader(theirs, options)), options.copybook).toEqual(items);
      expect(readFileSync(ours, "hex"), options.copybook).toBe(readFileSync(theirs, "hex"));
    }
  },
);
