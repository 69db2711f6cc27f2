import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { range } from "../support/batch.ts";
import { testDatabase, type Dialect } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

const FILE = fileURLToPath(new URL("jobs/numbers.ts", import.meta.url));

export const ALL = range(1, 100);

/** The job in jobs/numbers.ts, with a database and a directory of its own. */
export async function numbersJob(dialect: Dialect, args: readonly string[] = [], column = "n integer") {
  const database = await testDatabase(dialect);
  await database.query(`create table items (${column})`);
  const project = testProject({}, { BATCHWRIGHT_DB: database.url });
  const start = (env = {}, more: readonly string[] = []) => project.start(["run", FILE, ...args, ...more], { env });
  return {
    ...database,
    project,
    start,
    run: () => start().ended,
    /** Starts the job, and resolves when it has reached the interruption, such as `wait at commit 30`. */
    async interrupted(how: string) {
      const running = start({ INTERRUPT: how });
      await running.printed(/interrupted/);
      return running;
    },
    release: () => project.write("go", ""),
    items: () => database.column("select n from items order by n"),
    file: () => readFileSync(project.path("out.csv"), "utf8"),
    endings: () =>
      database.column("select status || ' ' || exit_code from batch_job_execution order by job_execution_id"),
  };
}
