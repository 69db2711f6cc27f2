import { expect, test } from "vitest";
import { testProject } from "../support/processes.ts";
import { jobFile } from "./job-files.ts";

test("a restart from another directory lets the job's threads find a repository with a relative path", async () => {
  const text = jobFile(`import { partitioned } from "batchwright";
    const check = () => tasklet("check", () => { if (!existsSync("mended")) throw new Error("Not yet."); });
    export default job("parts", { steps: [partitioned("parts", { by: () => ({ a: 1 }), workers: { threads: 1 }, step: check })] });`);
  const project = testProject({ "job.js": text, "inner/.keep": "" });
  expect(await project.cli("run job.js --db sqlite:own.db")).toMatchObject({ code: 1 });
  project.write("mended", "");
  expect(await project.cli("restart 1 --db sqlite:../own.db", { cwd: project.path("inner") })).toMatchObject({
    code: 0,
  });
});
