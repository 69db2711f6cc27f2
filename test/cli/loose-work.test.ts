import { expect, test } from "vitest";
import { testProject } from "../support/processes.ts";

const jobWith = (rest: string) => `
  import { setTimeout as sleep } from "node:timers/promises";
  import { iterableReader, job, step } from "batchwright";
  const numbers = (length) => iterableReader(() => Array.from({ length }, (_, index) => index));
  export default job("j", { steps: [${rest}] });`;

test("a statement that the last chunk forgot to await fails the command, though its job had ended", async () => {
  const project = testProject({
    "job.js": jobWith(`step("load", { chunkSize: 1 }).read(numbers(2)).write(([n], { tx }) => {
      if (n === 1) sleep(400).then(() => tx.sql\`select 1\`);
    })`),
  });

  expect((await project.cli("run job.js")).code).toBe(1);
  expect(await project.cli("run job.js")).toMatchObject({ code: 6, stderr: expect.stringContaining("late-statement") });
});

test("a chunk whose results would fill the heap fails with the chunkSize that fits", async () => {
  const project = testProject(
    {
      "job.js": jobWith(
        `step("load").read(numbers(1000)).process(() => Buffer.alloc(500_000, "x").toString()).write(() => {})`,
      ),
    },
    { NODE_OPTIONS: "--max-old-space-size=200" },
  );

  expect(await project.cli("run job.js")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/first \d+ items.*chunkSize/s),
  });
});
