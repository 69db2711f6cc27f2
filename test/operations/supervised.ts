import { testBatch } from "../support/batch.ts";
import type { Dialect } from "../support/databases.ts";
import { startProcess, testProject } from "../support/processes.ts";

/** With DIE_AT_LAUNCH, it is killed when it has decided on a run and is about to start its process. */
const SUPERVISOR = `import { openRepository } from "batchwright";
import { createJobRunner, supervise } from "batchwright/operations";
import job from "./job.js";
const repository = await openRepository(process.env.BATCHWRIGHT_DB);
const runner = createJobRunner(repository, [{ ...job, module: new URL("job.js", import.meta.url).href }]);
if (process.env.DIE_AT_LAUNCH) runner.start = () => process.kill(process.pid, "SIGKILL");
await supervise(repository, runner, { log: ({ level, message }) => console.log(level, message) });
console.log("supervising");`;

/** A project with the job in `jobText`, whose supervisors are processes. */
export async function supervisedProject(dialect: Dialect, jobText: string, env: Record<string, string> = {}) {
  const batch = await testBatch(dialect);
  const shared = { BATCHWRIGHT_DB: batch.url, ...env };
  const project = testProject({ "job.js": jobText, "supervisor.js": SUPERVISOR }, shared);
  const supervisor = (own: Record<string, string> = {}) =>
    startProcess(process.execPath, ["supervisor.js"], { cwd: project.directory, env: { ...shared, ...own } });
  return { ...batch, ...project, supervisor };
}
