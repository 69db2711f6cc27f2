import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { describePostgres, testDatabase } from "../support/databases.ts";
import { startCli } from "../support/processes.ts";

describePostgres("a transactional pool in a thread", () => {
  test("fails the step of a processor that writes, although that catches the error", async () => {
    const { url, query } = await testDatabase("postgres");
    await query("create table items (n int)");
    const file = fileURLToPath(new URL("threaded-job.js", import.meta.url));

    const { code, stderr } = await startCli(["run", file], { env: { BATCHWRIGHT_DB: url } }).ended;

    expect(stderr).toMatch(/tried to write through a\s+transactional pool/);
    expect([code, await query("select n from items")]).toEqual([1, []]);
  });
});
