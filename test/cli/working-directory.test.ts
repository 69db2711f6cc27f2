import { expect, test } from "vitest";
import { testProject } from "../support/processes.ts";
import { taskletFile } from "./job-files.ts";

test("a relative path to other content is not passed over as done, and one to a copy is", async () => {
  const files = { "job.js": taskletFile(""), "eu/in.csv": "1", "us/in.csv": "2", "copy/in.csv": "1" };
  const { cli, path } = testProject(files);
  const runIn = (directory: string) => cli("run ../job.js file=in.csv --ok-if-complete", { cwd: path(directory) });

  expect(await runIn("eu")).toMatchObject({ code: 0 });
  expect(await runIn("us")).toMatchObject({ code: 3, stderr: expect.stringContaining("eu/in.csv") });
  expect(await runIn("copy")).toMatchObject({ code: 0, stderr: expect.stringContaining("already complete") });
});
