import { existsSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { dyingAt, tracingTo, type CrashPoint } from "../../src/testing/crash-points.ts";
import { range } from "../support/batch.ts";
import { CLI, testProject } from "../support/processes.ts";
import { History, MARKS } from "./history.ts";
import { traceNode } from "./strace.ts";

export const INPUT = `id,note\n${range(1, 600)
  .map((id) => `${id},${String((id * 7919) % 601).padEnd(300, ".")}\n`)
  .join("")}`;

/** On a fast disk a sync would be over before anything could overtake it. */
const SLOW_SYNCS = "fsync,fdatasync:delay_enter=5ms";

/** A project whose job has these `steps`, and whose file in.csv holds {@link INPUT}. */
export function tracedJob(steps: string, env: Record<string, string> = {}) {
  const source = `
    import { compositeWriter, iterableReader, job, partitioned, step } from "batchwright";
    import * as files from "batchwright/files";
    import { database, tableWriter } from "batchwright/sql";
    const input = files.csvReader("in.csv");
    const copyTo = (writer) => step("copy", { chunkSize: 50 }).read(input).write(writer);
    export default job("job", { steps: () => [${steps}].flat() });`;
  const project = testProject({ "job.js": source, "in.csv": INPUT });
  const options = { cwd: realpathSync(project.directory), env };
  const path = (name: string) => join(options.cwd, name);
  const run = ["run", "job.js"];

  /** The files in out/, the hidden ones too, by their paths. */
  const output = () => {
    const entries = existsSync(path("out")) ? readdirSync(path("out"), { withFileTypes: true, recursive: true }) : [];
    const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
    return new Map(paths.map((each) => [each, readFileSync(each)]));
  };

  const attempt = async (inject: string, command = run, preload: readonly string[] = []) => {
    const args = [...tracingTo(path(MARKS)), ...preload, CLI, ...command];
    const { calls, ...ended } = await traceNode(path("trace"), args, inject, options);
    return { ...ended, history: new History(calls) };
  };

  return {
    path,
    output,
    attempt,
    run: () => project.cli(run, options),
    /** Runs the job, or another command, to its end. The history starts with the runs that were killed before. */
    async trace(command = run) {
      const { history, ...ended } = await attempt(SLOW_SYNCS, command);
      expect(ended).toMatchObject({ code: 0 });
      return history;
    },
    async killAt(point: CrashPoint) {
      expect(await attempt(SLOW_SYNCS, run, dyingAt(point))).toMatchObject({ signal: "SIGKILL" });
    },
  };
}
