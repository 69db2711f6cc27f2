import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { testBatch } from "../support/batch.ts";
import { onEachDatabase, scratchDirectory } from "../support/databases.ts";

onEachDatabase("the rejects of a killed job", (dialect) => {
  test("are each stored once, whether it died before or after their chunk's commit", async () => {
    const { url, query, column, explorer } = await testBatch(dialect);
    await query("create table target (n integer check (n <> 4))");
    await query("create table skips (phase text, error text, source text, line integer, raw text)");
    const source = join(scratchDirectory(), "in.csv");
    writeFileSync(source, "n\n1\ntwo\n3\n4\n5\n6\n7\n");
    const run = (DIE_IN: string) => {
      const command = ["dist/cli/main.js", "run", "test/faults/killed-job.js", `file=${source}`, "--db", url];
      const { signal, status } = spawnSync(process.execPath, command, { env: { ...process.env, DIE_IN } });
      return signal ?? status;
    };

    expect([run("onSkip"), run("afterChunk"), run("")]).toEqual(["SIGKILL", "SIGKILL", 0]);

    const expected = [
      { phase: "read", error: expect.stringContaining("two"), source, line: 3, raw: "two" },
      { phase: "process", error: "Three is refused.", source, line: 4, raw: "3" },
      {
        phase: "write",
        error: expect.stringMatching(/check constraint|constraint `.*` failed/i),
        source,
        line: 5,
        raw: "4",
      },
    ];
    const [instance] = (await explorer.instances()).items;
    expect((await explorer.rejects(instance?.id ?? 0)).items).toMatchObject(expected);
    expect(await query("select * from skips order by line")).toEqual(expected);
    expect(await column("select n from target order by n")).toEqual([1, 5, 6, 7]);
  });
});
