// Installs the package as a user would, from a tarball and from a git URL, and runs the README's job, a threaded step and the dashboard.
// Then it checks the projects of check-projects.js.
import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { globSync } from "tinyglobby";
import { checkProjects, pack } from "./check-projects.js";

const scratch = mkdtempSync(join(tmpdir(), "batchwright-package-"));
const { devDependencies, peerDependencies, allowScripts } = JSON.parse(readFileSync("package.json", "utf8"));
const run = (cwd, program, ...args) => execFileSync(program, args, { cwd, encoding: "utf8", stdio: "pipe" });
const readmeBlock = (language) => readFileSync("README.md", "utf8").split(`\`\`\`${language}\n`)[1].split("```")[0];

const MISMATCH = `
import { iterableReader, step } from "batchwright";
step("s").read(iterableReader(() => [1])).write((items: readonly string[]) => items);
`;

const SOURCE_IN_MANUAL = "git+file:///path/to/batchwright";

const THREADED = `
import { threadId } from "node:worker_threads";
import { iterableReader, job, step } from "batchwright";
import { jsonWriter } from "batchwright/files";
const where = step("where", { threads: 2 }).read(iterableReader(() => [1, 2, 3]));
export default job("threaded", { steps: [where.process((n: number) => [n, threadId > 0]).write(jsonWriter("where.json"))] });
`;

async function checkDashboard(project) {
  const server = spawn("node_modules/.bin/batchwright", ["serve", "job.ts", "--port", "0"], {
    cwd: project,
    timeout: 60_000,
  });
  try {
    const [line] = await once(createInterface(server.stdout), "line");
    const address = /http:\S+/.exec(line)?.[0];
    const get = async (path) => (await fetch(new URL(path, address))).text();
    const script = /<script[^>]* src="([^"]+)"/.exec(await get("/"))?.[1];
    assert((await get(script)).length > 10_000, "The dashboard's script is missing.");
    assert.match(await get("/api/executions"), /import-orders/);
  } finally {
    server.kill();
  }
}

async function check(name, source) {
  const project = join(scratch, name);
  mkdirSync(project);
  writeFileSync(join(project, "package.json"), JSON.stringify({ allowScripts }));
  writeFileSync(join(project, "job.ts"), readmeBlock("ts"));

  const commands = readmeBlock("sh").replace(SOURCE_IN_MANUAL, source);
  const { status, stderr } = spawnSync("bash", ["-ec", commands], { cwd: project, encoding: "utf8" });
  assert.equal(status, 0, stderr);
  const loaded = run(project, "sqlite3", "batchwright.db", "select count(*), count(distinct id) from orders");
  assert.equal(loaded, "2000000|2000000\n");
  const peers = Object.keys(peerDependencies).filter((peer) => existsSync(join(project, "node_modules", peer)));
  assert.deepEqual(peers, [], "An optional peer was installed.");

  const attempt = (...args) => spawnSync("npm", ["exec", "--no", "--", ...args], { cwd: project, encoding: "utf8" });
  const command = ["batchwright", "run", "job.ts", "file=orders.csv"];
  assert.match(attempt(...command, "--db", "postgres://127.0.0.1/none").stderr, /npm install pg/);

  writeFileSync(join(project, "threaded.ts"), THREADED);
  assert.equal(attempt("batchwright", "run", "threaded.ts").status, 0);
  assert.equal(
    JSON.stringify(JSON.parse(readFileSync(join(project, "where.json"), "utf8"))),
    "[[1,true],[2,true],[3,true]]",
  );
  await checkDashboard(project);

  run(project, "npm", "pkg", "set", "type=module");
  run(project, "npm", "install", ...["typescript", "@types/node"].map((tool) => `${tool}@${devDependencies[tool]}`));
  const tsc = ["tsc", "--noEmit", "--strict", "--module", "nodenext", "--types", "node"];
  assert.equal(attempt(...tsc, "job.ts").stdout, "");
  writeFileSync(join(project, "mismatch.ts"), MISMATCH);
  assert.match(attempt(...tsc, "mismatch.ts").stdout, /^mismatch\.ts\(3,\d+\): error/);
  console.log(`Installed from a ${name}, the package runs and type-checks.`);
  return project;
}

function checkOtherInstalls(project, source) {
  const manual = globSync(["CONTRIBUTING.md", "docs/*.md", "examples/**/*.md"]).map((page) =>
    readFileSync(page, "utf8"),
  );
  for (const [line] of manual.join("").matchAll(/^npm install .*/gm))
    run(project, "bash", "-c", line.replace(SOURCE_IN_MANUAL, source));
  console.log("The manual's other installs resolve beside it.");
}

try {
  console.log(run(".", "npm", "exec", "--no", "--", "publint", "--strict"));
  const tarball = pack(scratch);
  checkOtherInstalls(await check("tarball", tarball), tarball);
  await check("repository", `git+${pathToFileURL(resolve(".")).href}`);
  await checkProjects(join(scratch, "projects"), tarball);
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
