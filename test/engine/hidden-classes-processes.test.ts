import { expect, test } from "vitest";
import { CLI, startProcess, testProject } from "../support/processes.ts";

// Items that each have a class of their own take half as long again, and half as much memory again, as those that share one.
const JOB = `
  import { iterableReader, job, step } from "batchwright";

  const rows = (name) => step(name).read(iterableReader(() => Array.from({ length: 600 }, (_, id) => ({ id }))));
  const report = (items) => console.log("others:", items.filter((item) => !%HaveSameMap(item, items[0])).length);

  export default job("spread", {
    steps: [
      rows("each").process((row) => ({ ...row, more: 1 })).write(report),
      rows("chunk").processChunk((list) => list.map((row) => ({ ...row, most: 1 }))).write(report),
    ],
  });`;

test("what a processor makes by spreading has one hidden class, from the first item on", async () => {
  const { directory } = testProject({ "job.js": JOB });
  const command = ["--allow-natives-syntax", CLI, "run", "job.js"];

  const { stdout } = await startProcess(process.execPath, command, { cwd: directory }).ended;

  expect(stdout.match(/others: \d+/g)).toEqual(["others: 0", "others: 0"]);
});
