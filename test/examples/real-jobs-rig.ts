import { hash } from "node:crypto";
import { cpSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { JobExplorer, openRepository } from "batchwright";
import { expect, vi } from "vitest";
import { countsOf, dump, listing } from "../dry-run/support.ts";
import { scratchDirectory, testDatabase, type Dialect } from "../support/databases.ts";
import { PACKAGE_ROOT, testProject } from "../support/processes.ts";

/** The share of each example's full size. */
export const SIZE = Number(process.env.BATCHWRIGHT_EXAMPLE_SIZE ?? 0.01);
export const TIMEOUT = Math.max(180_000, SIZE * 3_600_000);

export const SMALL_HEAP = "--max-old-space-size=256";

const PROBE = new URL("progress-probe.js", import.meta.url);
const KILL_POINTS = ["before commit", "after commit", "before commit"];

/** A copy of an example in a project of its own, with an empty database. */
export async function installExample(name: string, dialect: Dialect, env = {}) {
  const database = await testDatabase(dialect);
  const project = testProject({}, { BATCHWRIGHT_DB: database.url, NODE_OPTIONS: SMALL_HEAP, ...env });
  for (const part of [name, "seeded.ts"])
    cpSync(join(PACKAGE_ROOT, "examples", part), project.path(part), { recursive: true });
  const cwd = project.path(name);
  const read = (file: string) => readFileSync(join(cwd, file), "utf8");

  return {
    ...database,
    name: `${name} on ${dialect}`,
    cwd,
    read,
    start: (command: string, env = {}) => project.start(command, { cwd, env }),

    /** Makes the input, and gives the totals that the generator expects. */
    async generate(params: string) {
      const { code, stderr } = await project.cli(`run generate.ts ${params}`, { cwd });
      expect(code, stderr).toBe(0);
      return JSON.parse(read("expected.json"));
    },

    /** Hashes of the tables and of the files, hidden ones too, and the rejects of the last instance. */
    async outcome(keys: Record<string, string>) {
      await using repository = await openRepository(database.url);
      const tables = {};
      for (const [table, key] of Object.entries(keys)) {
        // As text made by the database, so that no id or time is rounded on its way here.
        const columns = Object.keys((await database.query(`select * from ${table} limit 1`))[0]).join(", ");
        const slices = await database.column(`
          select string_agg(concat_ws('|', ${columns}), ';' order by ${key}) from ${table}
          group by ${key} / 50000 order by ${key} / 50000`);
        tables[table] = slices.map((slice) => hash("sha256", slice));
      }
      // The generator's workbooks are input, and a zip file holds the time at which it was made.
      const files = readdirSync(cwd, { recursive: true, encoding: "utf8" })
        .filter((file) => statSync(join(cwd, file)).isFile() && !file.endsWith(".xlsx"))
        .map((file) => [file, hash("sha256", readFileSync(join(cwd, file)))]);
      const explorer = new JobExplorer(repository);
      const [instance] = (await explorer.instances({ job: name })).items;
      const { items } = await explorer.rejects(instance.id, { limit: 1000 });
      return { tables, files: Object.fromEntries(files), rejects: items.map(({ id: _id, ...reject }) => reject) };
    },
  };
}

type Example = Awaited<ReturnType<typeof installExample>>;

/**
 * Makes a dry run, which must leave the example's database and folder as they were, and whatever `elsewhere` looks at.
 * Resolves to the check that the real run, once it has been made, has had the same counts.
 */
export async function dryRunExample(example: Example, command: string, elsewhere: () => Promise<unknown>) {
  const state = async () => [await dump(example), listing(example.cwd), await elsewhere()];
  const before = await state();
  const { code, stdout, stderr } = await example.start(`${command} --dry-run --json`).ended;
  expect(code, stderr).toBe(0);
  expect(await state()).toEqual(before);
  const { job, steps } = JSON.parse(stdout);
  return async () => {
    await using repository = await openRepository(example.url);
    const explorer = new JobExplorer(repository);
    const [{ id }] = (await explorer.executions({ job })).items;
    expect(countsOf(steps)).toEqual(countsOf((await explorer.execution(id)).steps));
  };
}

export interface RunOptions {
  readonly workers?: number;
  /** The commits of a clean run. With it, a process is killed after a quarter, a half and three quarters of them. */
  readonly killsOver?: number;
  readonly afterKill?: () => Promise<void>;
}

/**
 * Runs a job to its end under a 256 MB heap, and prints what that took. A process that is killed is started again with the
 * same command. Each kill is of the process that reached the mark, but the second is always of the manager.
 */
export async function runExample(example: Example, command: string, options: RunOptions = {}) {
  const { workers: count = 0, killsOver, afterKill } = options;
  const directory = scratchDirectory();
  for (const name of ["commits", "held"]) writeFileSync(join(directory, name), "");
  const noted = (name: string) => readFileSync(join(directory, name), "utf8").split("\n").filter(Boolean).map(Number);
  const marks = killsOver ? KILL_POINTS.map((point, index) => ({ point, commits: (killsOver * (index + 1)) / 4 })) : [];
  const env = {
    NODE_OPTIONS: `${SMALL_HEAP} --import=${PROBE.href}`,
    PROGRESS_PROBE: JSON.stringify({ directory, marks }),
  };

  const began = performance.now();
  const commands = [`${command} --json`, ...Array(count).fill("worker job.ts")];
  const processes = commands.map((each) => example.start(each, env));
  const killed: string[] = [];
  for (const index of marks.keys()) {
    await vi.waitUntil(() => noted("held")[index] ?? processes[0].child.exitCode !== null, {
      timeout: TIMEOUT,
      interval: 10,
    });
    const held = processes.findIndex(({ child }) => child.pid === noted("held")[index]);
    if (held < 0) expect.fail(`The job ended before kill ${index + 1}:\n${(await processes[0].ended).stderr}`);
    const victim = index === 1 ? 0 : held;
    expect(await processes[victim].end("SIGKILL")).toMatchObject({ signal: "SIGKILL" });
    killed.push(victim === 0 ? "manager" : "worker");
    await afterKill?.();
    processes[victim] = example.start(commands[victim], env);
    mkdirSync(join(directory, `mark-${index}`, "passed"));
  }
  const [manager, ...workers] = processes;
  const { code, stdout, stderr } = await manager.ended;
  const seconds = (performance.now() - began) / 1000;
  expect(code, stderr).toBe(0);
  await Promise.all(workers.map((worker) => worker.end("SIGTERM")));

  const peak = Math.max(...noted("memory")) / 1024;
  process.stdout.write(
    `${example.name}, size ${SIZE}, ${killed.length} kills: ${seconds.toFixed(1)} s, ${peak.toFixed(0)} MiB in the largest process\n`,
  );
  return { commits: statSync(join(directory, "commits")).size, killed, steps: JSON.parse(stdout).steps };
}

/** Calls `scenario` for a clean run and then for one with three kills, and holds their outcomes equal. */
export async function expectSameAfterKills(
  scenario: (killsOver?: number) => Promise<{ commits: number; outcome: object }>,
) {
  const clean = await scenario();
  const killed = await scenario(clean.commits);
  expect(killed.outcome).toEqual(clean.outcome);
}
