import { readFileSync, renameSync } from "node:fs";
import type { Schedule } from "batchwright/operations";
import { onTestFinished } from "vitest";
import type { Dialect } from "../../support/databases.ts";
import { emptyQueues, queuePrefix, testCluster } from "../cluster.ts";

const COMMANDS = {
  server: "serve jobs.js --port 0",
  // A chunk whose worker has died is sent again only after two or three leases.
  worker: "worker jobs.js --lease 3s --slots 2",
};

/** An execution that has a lease. */
export interface Run {
  readonly id: number;
  readonly pid: number;
  readonly work: string;
  /** How many numbers it has committed. */
  readonly written: number;
}

/** Two servers and three workers on one repository, with a release that is deployed in place. */
export async function testSite(dialect: Dialect, first: Schedule) {
  const cluster = await testCluster("redis", dialect);
  const { project, query, column } = cluster;
  await query("create table written (work varchar(30), n integer, execution integer)");
  project.write("jobs.js", readFileSync(new URL("jobs.js", import.meta.url)));
  const unserved = queuePrefix(await column("select repository_id from batch_schema"), "unserved");
  onTestFinished(async () => {
    await emptyQueues("redis", unserved);
  });

  let release = "";
  function install(schedule: Schedule, build: number) {
    release = `// Build ${build}\nexport const schedule = ${JSON.stringify(schedule)};\n`;
    // A run that is just starting must not find half a file.
    project.write("next.js", release);
    renameSync(project.path("next.js"), project.path("release.js"));
  }
  install(first, 0);

  /** What the operator has done and the processes have logged, in order. */
  const story: string[] = [];
  const tell = (what: string) => void story.push(`operator: ${new Date().toISOString()} ${what}`);

  async function service(kind: keyof typeof COMMANDS, number: number) {
    const name = `${kind} ${number}`;
    const start = async () => {
      const started = project.start(COMMANDS[kind]);
      started.child.stderr.on("data", (text: string) => story.push(`${name}: ${text.trimEnd()}`));
      await started.printed(/Serving|Jobs:/);
      return { ...started, release };
    };
    let current = await start();
    return {
      name,
      pid: () => current.child.pid,
      isUp: () => current.child.exitCode === null && current.child.signalCode === null,
      isOutdated: () => current.release !== release,
      /** Ends the process, and starts one with the release that is installed. Resolves to how the first ended. */
      async replace(signal: NodeJS.Signals) {
        const ended = await current.end(signal);
        current = await start();
        return ended;
      },
    };
  }
  const [servers, workers] = await Promise.all([
    Promise.all([1, 2].map((number) => service("server", number))),
    Promise.all([1, 2, 3].map((number) => service("worker", number))),
  ]);

  const params = "batch_job_execution_params";
  return {
    ...cluster,
    install,
    servers,
    workers,
    story,
    tell,
    runs: async () =>
      (await query(`
        select l.job_execution_id as id, l.pid as pid, p.parameter_value as work,
          (select count(*) from written where execution = l.job_execution_id) as written
        from batch_lease l join ${params} p on p.job_execution_id = l.job_execution_id
        where p.parameter_name = 'work' order by 1 desc`)) as unknown as Run[],
    /** Whether the workers have no launch, in hand or to come. */
    isIdle: async () =>
      (await column("select 1 from batch_queued_launch where pool = 'default' and start_count < 5")).length === 0,
    workOf: (id: number) =>
      column(`select parameter_value from ${params} where job_execution_id = ${id} and parameter_name = 'work'`),
    /** The rows tell of an instance that has been purged, and the history of a run that wrote nothing. */
    executionsAfter: (work: string, id: number) =>
      column(`
        select execution from written where work = '${work}' and execution > ${id} union
        select job_execution_id from ${params} where parameter_value = '${work}' and job_execution_id > ${id}`),
  };
}

export type Site = Awaited<ReturnType<typeof testSite>>;
export type Service = Site["workers"][number];
