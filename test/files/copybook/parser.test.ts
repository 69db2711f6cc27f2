import { JobDefinitionError } from "batchwright";
import { copybookReader } from "batchwright/files";
import { expect, test } from "vitest";
import { dice } from "../../../examples/seeded.ts";
import { describeCopybook } from "../../../src/files/copybook/description.ts";
import { range } from "../../support/batch.ts";
import { testProject } from "../../support/processes.ts";
import { fileWith, readAll } from "../drive.ts";
import { randomCopybook } from "./random-copybooks.ts";

const placesOf = (copybook) =>
  describeCopybook(copybook).layout.map(({ name, offset, length }) => `${name} ${offset}+${length}`);

test("a copybook is read as it is kept: with sequence numbers, comments, tabs and continued lines", () => {
  const copybook = [
    "000100* A comment, with a 'quote",
    `${"000200 01  Rec.".padEnd(72)}REC00010`,
    "       SKIP2",
    "CHG001     05  AMOUNTS USAGE IS COMPUTATIONAL-3. *> packed",
    "\t\t10  NET",
    "000400             PICTURE IS S9(5)V99 VALUE ZERO.",
    "000500/",
    "000600D        10  DEBUGGING PIC 9.",
    "000700         10  LONG-NA",
    "000800-            ME PIC 9(2), OCCURS 3 TIMES INDEXED BY I J.",
    "000900     05  PIC X(70) VALUE 'It''s a text. With periods. 05 X",
    "001000-    'and more'.",
    "           05  STATE PIC X. 88 OPEN-STATE VALUES ARE 'A' THRU 'C' X'00'.",
  ].join("\r\n");
  const places = [
    "Rec 0+81",
    "AMOUNTS 0+10",
    "NET 0+4",
    "LONG-NAME 4+6",
    "FILLER 10+70",
    "STATE 80+1",
    "OPEN-STATE 80+1",
  ];
  expect(placesOf(copybook)).toEqual(places);
});

test.for([
  ["05 A PIC S9(4) COMP SYNC.", "Line 2 of the copybook: SYNC is not supported"],
  ["05 A PIC X. 66 B RENAMES A.", "RENAMES (level 66) is not supported"],
  ["05 A USAGE POINTER.", "POINTER is not supported"],
  ["05 A PIC 9(4) COMP-X.", "COMP-X is not supported"],
  ["05 A PIC N(4).", 'the symbol "N", which is not supported'],
  ["COPY OTHER.", "COPY is not supported"],
  ["05 A PIC X\n05 B PIC X.", "Line 3 of the copybook: the entry before this one has no period"],
  ["05 A PIC X(4) COMP-3.", "is text"],
  ["05 A PIC ZZ9,99-.", "decimal comma"],
  ["05 A PIC 9(39).", "limit of 38 digits"],
  ["05 A PIC X(999) OCCURS 999999.", "larger than the limit"],
  ["05 A PIC X. 05 A PIC X.", "A is the name of two items"],
  ["05 A PIC X. 05 B PIC X. 05 C REDEFINES A PIC 9.", "REDEFINES must name the item just before it"],
  ["05 A PIC X OCCURS 2 DEPENDING ON N.", "names N, which does not stand before the table"],
  ["05 N PIC 9. 05 A PIC X OCCURS 2 DEPENDING ON N. 05 B PIC X.", '`occurs: "shift"`'],
  ["05 A COMP-2.", "Set `floats`"],
  ["05 A PIC X. 01 S PIC X.", "several records: R, S"],
])("%j is refused with its reason", ([entries, reason]) => {
  expect(() => copybookReader("in", { copybook: `01 R.\n${entries}`, encoding: "ibm037" })).toThrow(reason);
});

test("`batchwright copybook` prints the layout and the type of the items", { tags: "slow" }, async () => {
  const copybook = `01 R. 05 ID PIC 9(18) COMP. 05 LINE-ITEM OCCURS 2. 10 PRICE PIC S9V99 COMP-3.
    05 KIND PIC X. 88 IS-A VALUE 'A'. 05 CODE-NO REDEFINES KIND PIC 9.`;
  const { cli } = testProject({ "r.cpy": copybook, "bad.cpy": "01 A PIC 9 SYNC." });
  expect((await cli("copybook r.cpy")).stdout).toBe(`Offset  Length  Item
     0      13  01 R
     0       8    05 ID         9(18) COMP
     8       4    05 LINE-ITEM  OCCURS 2
     8       2      10 PRICE    S9V99 COMP-3
    12       1    05 KIND       X
    12       1      88 IS-A
    12       1    05 CODE-NO    REDEFINES KIND 9

type Item = {
  ID: bigint;
  "LINE-ITEM": {
    PRICE: string;
  }[];
  KIND?: string;
  "CODE-NO"?: number;
};
`);
  expect(await cli("copybook bad.cpy")).toMatchObject({ code: 2, stderr: expect.stringContaining("SYNC is not") });
});

const ROUNDS = Number(process.env.BATCHWRIGHT_TEST_COPYBOOKS ?? 30) * 30;

const PIECES =
  `. ' " ( ) * - \n \t \0 01 05 49 66 77 88 0 999999999 PIC X(0) 9(999999999) S9P(99)V $$$ ++,+ ZZ.ZZ V P CR OCCURS TO
  DEPENDING ON OF REDEFINES VALUE ALL THRU X'F' SIGN LEADING SEPARATE COMP-1 COMP-5 FILLER BLANK INDEXED IS __proto__ é`.split(
    / +/,
  );

test(
  "a damaged copybook is refused as a definition, or reads any bytes to items and bad records",
  { tags: "slow" },
  async () => {
    const seed = Number(process.env.BATCHWRIGHT_TEST_SEED ?? 1);
    const noise = dice(seed);
    const path = fileWith(
      Buffer.from(range(1, 4000).map(() => [0, 1, 0x1c, 0x40, 0xf1, noise(256)][noise(6)])),
      "noise",
    );
    const outcomes = { refused: 0, read: 0 };
    for (const round of range(1, ROUNDS)) {
      const roll = dice(seed, round);
      let { copybook } = randomCopybook(seed, round);
      if (roll(2)) copybook = copybook.replace(/^.{6}(.{66}).*/gm, (_, code) => code.trim());
      for (let left = 1 + roll(3); left > 0; left--) {
        const [at, from] = [roll(copybook.length), roll(copybook.length)];
        const piece = [
          ` ${PIECES[roll(PIECES.length)]} `,
          PIECES[roll(PIECES.length)],
          copybook.slice(from, from + 90),
          "",
        ];
        copybook = copybook.slice(0, at) + piece[roll(4)] + copybook.slice(at + roll(8));
      }
      try {
        describeCopybook(copybook);
        const options = { copybook, encoding: "ibm037", occurs: "full", floats: "ibm", recordLength: 4000 } as const;
        expect(await readAll(copybookReader(path, options))).toHaveLength(1);
        outcomes.read++;
      } catch (error) {
        if (!(error instanceof JobDefinitionError)) throw new Error(copybook, { cause: error });
        outcomes.refused++;
      }
    }
    expect(Math.min(outcomes.read, outcomes.refused)).toBeGreaterThan(ROUNDS / 20);
  },
);

test.for([
  ["a word", `01 ${"A".repeat(5e5)}`],
  ["a picture", `01 A PIC ${"9(9)".repeat(5e4)}.`],
  ["a literal", `01 A PIC X VALUE ${"'".repeat(5e5 + 1)}`],
  ["a run of periods", `01 A PIC X${".".repeat(5e5)}`],
  ["a run of spaces", `1${" ".repeat(5e5)}9 9`],
  ["a list of names", `01 A OCCURS 2 INDEXED ${"I ".repeat(5e4)}`],
  ["a list of entries", `01 A.\n${"05 N PIC 9. 05 T PIC X OCCURS 1 DEPENDING ON N.\n".repeat(1e4)}`],
])("%s without end is refused", ([, copybook]) => {
  expect(() => copybookReader("in", { copybook, encoding: "ibm037" })).toThrow(JobDefinitionError);
});
