// Each of these is timed on a repository with a million executions. Its floor is the same on one with a hundred.
import assert from "node:assert/strict";
import Sqlite from "better-sqlite3";
import { filledTables, historyStatements, START } from "../history.js";

const FEW = 100;

const second = (n) => new Date(START + n * 1000).toISOString();
const list = (filter) => `executions?limit=20&${filter}`;

/** Each page, and how many items it has in a history of either size. */
export const PAGES = {
  overview: ["overview", 20],
  execution: ["executions/10", 1],
  all: [list(""), 20],
  job: [list("job=nightly"), 20],
  "job-old": [list("job=retired"), 20],
  "job-rare": [list("job=rare"), 2],
  "job-never": [list("job=none"), 0],
  status: [list("status=FAILED,COMPLETED"), 20],
  "status-rare": [list("status=STOPPED"), 1],
  "status-never": [list("status=ABANDONED"), 0],
  instance: [list("instance=10"), 2],
  date: [list(`from=${second(1)}`), 20],
  "date-old": [list(`from=${second(40)}&to=${second(45)}`), 5],
  "date-never": [list("from=2100-01-01"), 0],
  parameter: [list("parameter=region=new"), 20],
  "parameter-old": [list("parameter=region=old"), 20],
  "parameter-rare": [list("parameter=run.id=7"), 1],
  "parameter-never": [list("parameter=region=none"), 0],
  several: [list("job=empty-tasklet&status=COMPLETED&parameter=region=new"), 20],
  "several-never": [list("job=nightly&status=ABANDONED&parameter=region=new"), 0],
};

const RUNS = {
  launch: ["empty-tasklet.ts"],
  commit: ["small-chunks.ts", "count=3000"],
  partitions: ["tiny-partitions.ts"],
};

const repositories = new Map();

/** The URL and table prefix of a repository with `count` executions. It is made once. */
function repository(bench, dialect, count) {
  const key = `${dialect}-${count}`;
  if (repositories.has(key)) return repositories.get(key);
  const file = bench.path(`history-${count}.db`);
  const url = dialect === "sqlite" ? `sqlite:${file}` : bench[dialect];
  const prefix = `H${count}_`;
  bench.run(bench.batchwright("empty-tasklet.ts", "--db", url, "--table-prefix", prefix, "--next"));

  const statements = historyStatements(dialect, prefix, count);
  const tables = filledTables(statements).join(", ");
  if (dialect === "sqlite") new Sqlite(file).exec(statements.join(";")).close();
  if (dialect === "postgres") bench.run(bench.psql(...statements, `vacuum analyze ${tables}`, "checkpoint"));
  if (dialect === "mysql") bench.run(bench.mariadb(...statements, `analyze table ${tables}`));
  return repositories.set(key, [url, prefix]).get(key);
}

function sides(bench, dialect, side) {
  return { floor: side(...repository(bench, dialect, FEW)), job: side(...repository(bench, dialect, bench.rows)) };
}

/** @type {import("../run.js").Workload[]} */
export default ["sqlite", "postgres", "mysql"].flatMap((dialect) => [
  // The pages come first, since the runs add to the history.
  ...Object.entries(PAGES).map(([name, [path, items]]) => ({
    name: `history-${dialect}-${name}`,
    target: 1.5,
    rounds: 3,
    async setUp(bench) {
      const ask = (url, prefix, times) => bench.script("ask-page.js", url, prefix, path, String(times));
      const probes = sides(bench, dialect, (url, prefix) =>
        bench
          .run(ask(url, prefix, 50))
          .split(" ")
          .map(Number),
      );
      assert.deepEqual([probes.floor[1], probes.job[1]], [items, items]);
      // Often enough that starting the process is a small part of its time.
      const times = Math.ceil(3000 / probes.floor[0]);
      return sides(bench, dialect, (url, prefix) => ({ command: ask(url, prefix, times) }));
    },
  })),
  ...Object.entries(RUNS).map(([name, args]) => ({
    name: `history-${dialect}-${name}`,
    target: 1.5,
    setUp: async (bench) =>
      sides(bench, dialect, (url, prefix) => ({
        command: bench.batchwright(...args, "--db", url, "--table-prefix", prefix, "--next"),
      })),
  })),
]);
