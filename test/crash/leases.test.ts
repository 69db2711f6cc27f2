import { describe, expect, it } from "vitest";
import { onEachDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { ALL, numbersJob } from "./numbers-job.ts";

onEachDatabase("a lease", (dialect) => {
  it("is kept by an owner whose chunk holds its transaction open", async () => {
    const job = await numbersJob(dialect, ["--lease", "3s"]);
    const owner = await job.interrupted("wait at write 35");

    expect(await job.run()).toMatchObject({ code: 4 });

    job.release();
    expect(await owner.ended).toMatchObject({ code: 0 });
    expect(await job.endings()).toEqual(["COMPLETED COMPLETED"]);
  });

  it("that looks long lapsed, as after an outage or a jump of the clock, is watched before it is taken", async () => {
    const job = await numbersJob(dialect);
    const owner = await job.interrupted("block at commit 30");
    await job.query("update batch_lease set renewed_time = '2001-01-01 00:00:00'");
    const second = job.start();

    await second.printed(/Watching its lease/);
    job.release();

    expect(await owner.ended).toMatchObject({ code: 0 });
    expect([3, 4]).toContain((await second.ended).code);
    expect(await job.endings()).toEqual(["COMPLETED COMPLETED"]);
  });
});

it("a lease is renewed by a step that never waits for anything", async () => {
  const { start, cli, write } = testProject({
    "job.js": `
      import { existsSync } from "node:fs";
      import { iterableReader, job, step } from "batchwright";
      function* untilTold() {
        console.log("busy");
        while (!existsSync("go")) yield 0;
      }
      const spin = (n) => (Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1), n);
      export default job("j", { steps: [step("s", { chunkSize: 50 }).read(iterableReader(untilTold)).process(spin).write(() => {})] });`,
  });
  const owner = start("run job.js --lease 3s");
  await owner.printed(/busy/);

  expect(await cli("run job.js")).toMatchObject({ code: 4 });

  write("go", "");
  expect(await owner.ended).toMatchObject({ code: 0 });
});

describe.skipIf(process.platform !== "linux")("the proof that an owner is dead", () => {
  it("holds when its pid has gone to another process", async () => {
    const job = await numbersJob("sqlite", ["--lease", "1h"]);
    await (await job.interrupted("hang at commit 30")).end("SIGKILL");
    await job.query(`update batch_lease set pid = ${process.pid}`);

    expect(await job.run()).toMatchObject({ code: 0 });
    expect(await job.items()).toEqual(ALL);
  });

  it("is not that its pid is unknown here, if it runs in another container of the same name", async () => {
    const job = await numbersJob("sqlite");
    const owner = await job.interrupted("wait at commit 30");
    await job.query(`update batch_lease set pid = ${2 ** 22 + 1}, pid_scope = 'another namespace'`);

    expect(await job.run()).toMatchObject({ code: 4 });

    job.release();
    expect(await owner.ended).toMatchObject({ code: 0 });
  });
});
