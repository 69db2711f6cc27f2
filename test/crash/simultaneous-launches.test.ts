import { expect, it } from "vitest";
import { range } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import { ALL, numbersJob } from "./numbers-job.ts";

onEachDatabase("twenty processes that launch at once into a new repository", (dialect) => {
  it("all run, if their parameters differ", { timeout: 300_000 }, async () => {
    const job = await numbersJob(dialect);
    const ended = await Promise.all(range(1, 20).map((day) => job.start({}, [`day=${day}`]).ended));
    expect(ended.filter(({ code }) => code !== 0)).toEqual([]);
    expect(await job.column("select count(*) from items group by n")).toEqual(ALL.map(() => 20));
  });

  it("leave the job to one, if their parameters are the same", { timeout: 300_000 }, async () => {
    const job = await numbersJob(dialect);
    const launches = range(1, 20).map(() => job.start({ INTERRUPT: "wait at commit 50" }).ended);
    // The owner goes on once it has turned one away, so the others meet it running, ending or complete.
    expect(await Promise.race(launches)).toMatchObject({ code: 4 });
    job.release();

    const ended = await Promise.all(launches);
    expect(ended.filter(({ code }) => code !== 3 && code !== 4)).toMatchObject([{ code: 0 }]);
    expect(await job.items()).toEqual(ALL);
    expect(await job.endings()).toEqual(["COMPLETED COMPLETED"]);
  });
});
