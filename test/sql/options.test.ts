import { claimingReader, indicatorReader, sql, sqlWriter, tableWriter } from "batchwright/sql";
import { expect, test } from "vitest";
import { withTable } from "./tables.ts";

test.for([
  ["verison", (options: object) => tableWriter("t", { mode: "update", ...options })],
  ["databse", (options: object) => sqlWriter(() => sql`select 1`, options)],
  ["lockedby", (options: object) => claimingReader("t", options)],
  ["indicater", (options: object) => indicatorReader("t", options)],
] as const)("the misspelt option %s is refused, and not ignored", ([name, make]) => {
  expect(() => make({ [name]: "x" })).toThrow(`has no option "${name}"`);
});

test("a misspelt key among a writer's columns is refused, and one that is merely absent is not", async () => {
  const { write, rows } = await withTable("sqlite", "id integer, amount text, note text");
  const items = [{ id: 1, amount: "9.50", vote: "yes" }];

  const misspelt = tableWriter("t", { columns: { id: "id", amout: "amount" } });
  await expect(write(items, misspelt)).rejects.toThrow('names "amout", which the items lack. Did you mean "amount"?');
  await write(items, tableWriter("t", { columns: ["id", "amount", "note"] }));

  expect(await rows()).toEqual([[1, "9.50", null]]);
});
