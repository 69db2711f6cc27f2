import { claimingReader, indicatorReader, sql, sqlWriter, tableWriter } from "batchwright/sql";
import { expect, test } from "vitest";

test.for([
  ["verison", (options: object) => tableWriter("t", { mode: "update", ...options })],
  ["databse", (options: object) => sqlWriter(() => sql`select 1`, options)],
  ["lockedby", (options: object) => claimingReader("t", options)],
  ["indicater", (options: object) => indicatorReader("t", options)],
] as const)("the misspelt option %s is refused, and not ignored", ([name, make]) => {
  expect(() => make({ [name]: "x" })).toThrow(`has no option "${name}"`);
});
