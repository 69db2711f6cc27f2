import { expect, test } from "vitest";
import { viewOf, type Latin1 } from "../../../src/files/lines/byte-lines.ts";

test.each([1, 15, 16, 17, 100])("each of %i pieces that take turns is seen with its own bytes", (count) => {
  const pieces = Array.from({ length: count }, (_, at): Latin1 => ({ latin1: `${at}é\n`, view: undefined, dueAt: 0 }));
  const textOf = (piece: Latin1): string =>
    Buffer.from(viewOf(piece).buffer).toString("latin1", 0, piece.latin1.length);
  const turns = [...pieces, ...pieces.toReversed(), ...pieces];
  expect(turns.map(textOf)).toEqual(turns.map(({ latin1 }) => latin1));
});
