// Each verb of the CLI and each route of the API, on a SQLite repository whose one execution has failed with 50
// partitions and many rejects.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { copyFileSync, writeFileSync } from "node:fs";

const tasklet = (bench) => bench.source("jobs/empty-tasklet.ts");
const NODE = [process.execPath, "-e", "0"];

/** The repository's URL, and what each run does to begin with the same one and to leave no job running. */
function repository(bench) {
  const [template, file, mended] = ["troubled.db", "asked.db", "mended"].map((name) => bench.path(name));
  bench.once(template, () => {
    const params = [`rejects=${Math.ceil(bench.rows / 50)}`, `mended=${mended}`];
    const [program, ...args] = bench.cli(
      "run",
      bench.source("jobs/troubled.ts"),
      "--db",
      `sqlite:${template}`,
      ...params,
    );
    assert.match(String(spawnSync(program, args, { maxBuffer: Infinity }).stderr), /not mended/);
    writeFileSync(mended, "");
  });
  function before() {
    bench.remove("asked.db", "rejects.jsonl");
    copyFileSync(template, file);
  }
  const running = `select count(*) from batch_job_execution where end_time is null`;
  function check() {
    while (bench.run(["sqlite3", "-cmd", ".timeout 10000", file, running]) !== "0") bench.run(["sleep", "0.05"]);
  }
  return { url: `sqlite:${file}`, file, around: { before, check } };
}

/** `sides` gives the two commands. */
const workload = (name, sides) => ({
  name,
  async setUp(bench) {
    const { around, ...place } = repository(bench);
    const [job, floor] = sides(bench, place);
    return { job: { command: job, ...around }, floor: { command: floor, ...around } };
  },
});

const VERBS = {
  start: (bench) => [tasklet(bench), "--log", bench.path("start.log")],
  ...Object.fromEntries(["restart", "stop", "abandon", "show"].map((verb) => [verb, () => ["1"]])),
  ...Object.fromEntries(["status", "list", "locks", "workers"].map((verb) => [verb, () => []])),
};

const verb = (bench, name, url) => bench.cli(name, ...VERBS[name](bench), "--db", url);

const daemon = (name, ready, options) =>
  workload(`cli-${name}`, (bench, { url }) => [
    bench.script("until-ready.js", ready, ...bench.cli(name, ...options(bench, url))),
    bench.script("until-ready.js", "1", process.execPath, "-p", "1"),
  ]);

const rejects = (name, options) =>
  workload(name, (bench, { url, file }) => [
    bench.cli("rejects", "1", "--db", url, ...options(bench)),
    bench.shell('"$1" -e 0; sqlite3 -json "$2" "select * from batch_reject"', process.execPath, file),
  ]);

const ROUTES = [
  ...["/health", "/metrics"].map((path) => ["GET", path]),
  ...["info", "overview", "jobs", "executions", "schedules", "workers", "locks"].map((path) => ["GET", `/api/${path}`]),
  ...["", "/partitions", "/rejects"].map((path) => ["GET", `/api/executions/1${path}`]),
  ["GET", "/api/executions/1/rejects.csv", 3],
  ["POST", "/api/executions/1/stop"],
];

const route = ([method, path, times = 500]) =>
  workload(`api${path.replace("/api", "").replace("s/1", "").replaceAll("/", "-")}`, (bench, { url }) =>
    ["api", "bare"].map((mode) =>
      bench.script("ask-route.js", mode, url, method, path, String(bench.scaled(times, 2))),
    ),
  );

/** What can be asked only once is timed with the server's start, beside the verb that does the same. */
const action = (name, path, ...body) =>
  workload(`api-${name}`, (bench, { url }) => [
    bench.script("ask-route.js", "api", url, "POST", `/api/executions${path}`, "1", ...body),
    verb(bench, name, url),
  ]);

/** @type {import("../run.js").Workload[]} */
export default [
  ...Object.keys(VERBS).map((name) => workload(`cli-${name}`, (bench, { url }) => [verb(bench, name, url), NODE])),
  workload("cli-help", (bench) => [bench.cli("--help"), NODE]),
  workload("cli-schema", (bench) => [bench.cli("schema", "postgres"), NODE]),
  workload("cli-init", (bench) => [bench.shell('cd "$(mktemp -dp .)"; exec "$@"', ...bench.cli("init")), NODE]),
  daemon("serve", "http://", (bench, url) => [tasklet(bench), "--db", url, "--port", "0"]),
  // These two need a queue, and so use PostgreSQL.
  daemon("worker", "Serving", (bench) => [tasklet(bench), "--db", bench.postgres]),
  workload("cli-enqueue", (bench) => [
    bench.cli("enqueue", bench.source("jobs/small-chunks.ts"), "--next", "--db", bench.postgres),
    NODE,
  ]),
  rejects("cli-rejects", () => ["--json"]),
  rejects("cli-rejects-export", (bench) => ["--export", bench.path("rejects.jsonl")]),
  ...ROUTES.map(route),
  action("start", "", '{"job":"empty-tasklet"}'),
  action("restart", "/1/restart"),
  action("abandon", "/1/abandon"),
];
