import { job, JobLauncher, openRepository, step } from "batchwright";
import { expect, test } from "vitest";
import { insertItems, numbers, range } from "../support/batch.ts";
import { onEachServer } from "../support/databases.ts";
import { privateServer } from "../support/private-server.ts";

onEachServer("a job", (dialect) => {
  test("outlasts a shutdown and crashes of its server, with each row once", { timeout: 240_000 }, async () => {
    const server = await privateServer(dialect);
    await server.query("create table items (n integer)");
    await using repository = await openRepository(server.url);
    const outages = new Map<string, "shutdown" | "crash">([
      ["written 30", "shutdown"],
      ["written 60", "crash"],
      ["committed 80", "crash"],
    ]);
    const comebacks: Promise<void>[] = [];
    /** The job goes on while the server is down, and has to wait for it. */
    const reach = async (place: string) => {
      const how = outages.get(place);
      if (!how) return;
      outages.delete(place);
      await Promise.all(comebacks);
      await server.stop(how);
      comebacks.push(server.start());
    };
    const load = step("load", {
      chunkSize: 10,
      listeners: [{ afterChunk: ({ totals }) => reach(`committed ${totals.read}`) }],
    })
      .read(numbers(100))
      .write(async (items, scope) => {
        await insertItems(items, scope);
        await reach(`written ${items.at(-1)}`);
      });

    const execution = await new JobLauncher(repository, { log() {} }).run(job("j", { steps: [load] }));

    expect(await Promise.all(comebacks)).toHaveLength(3);
    expect(execution).toMatchObject({ id: 1, failures: [], steps: [{ written: 100, commits: 10 }] });
    expect(await server.query("select n from items order by n")).toEqual(range(1, 100).map((n) => ({ n })));
  });
});
