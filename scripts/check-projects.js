// Builds and runs the projects of test/projects/ outside the checkout. By itself: check-projects.js [PROJECT…]
import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const SQLITE = resolve("node_modules/better-sqlite3");
const sqliteVersion = JSON.parse(readFileSync(join(SQLITE, "package.json"), "utf8")).version;
const [ESBUILD, TSC] = ["esbuild", "tsc"].map((name) => resolve("node_modules/.bin", name));
const INSTALL = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"];
const env = { ...process.env, NEXT_TELEMETRY_DISABLED: "1", NO_COLOR: "1", BATCHWRIGHT_DB: undefined };

/** Gives all that the program printed. It must succeed. */
function run(cwd, program, ...args) {
  const { status, stdout, stderr, error } = spawnSync(program, args, { cwd, env, encoding: "utf8", timeout: 900_000 });
  assert.equal(status, 0, `${program} ${args.join(" ")}\n${error ?? stdout + stderr}`);
  return stdout + stderr;
}

const read = (...path) => readFileSync(join(...path), "utf8");

/** Installs run no scripts, and get the binding that the checkout has compiled. */
function lendBinding(library) {
  const binding = "build/Release/better_sqlite3.node";
  cpSync(join(SQLITE, binding), join(library, binding));
}

function installWithNpm(project, tarball) {
  run(project, "npm", "install", ...INSTALL, tarball, `better-sqlite3@${sqliteVersion}`);
  lendBinding(join(project, "node_modules/better-sqlite3"));
}

function bundle(project, format, outfile) {
  const options = ["--bundle", "--platform=node", "--log-level=warning", `--format=${format}`, `--outfile=${outfile}`];
  assert.equal(run(project, ESBUILD, "main.ts", ...options), "");
}

const PROJECTS = {
  nest({ tools, bin }) {
    const project = join(tools, "nest");
    run(project, bin("tsc"));
    run(project, "node", "dist/main.js");
    assert.equal(read(project, "users.csv"), "id,email\n1,a@example.com\n3,c@example.com\n");
    assert.match(run(project, bin("jest"), "--runInBand", `--cacheDirectory=${tools}/.jest`), /Tests: +2 passed/);
  },

  async next({ tools, bin }) {
    const project = join(tools, "next");
    assert.match(run(project, bin("vitest"), "run"), /Tests +2 passed/);
    assert.doesNotMatch(run(project, bin("next"), "build"), /warning/i);
    const options = { cwd: project, env, stdio: ["ignore", "pipe", "inherit"], timeout: 300_000 };
    const server = spawn(bin("next"), ["start", "--hostname", "127.0.0.1", "--port", "0"], options);
    const exited = once(server, "exit");
    try {
      let address;
      for await (const line of createInterface(server.stdout)) {
        address ??= /http:\S+/.exec(line)?.[0];
        if (line.includes("Ready")) break;
      }
      const ask = async (path, method) => (await fetch(new URL(path, address), { method })).text();
      assert.match(await ask("/import", "POST"), /"written":2,.*"skipped":\{"read":1,"process":0,"write":1\}/);
      const page = await fetch(new URL("/batch/", address));
      const script = /<script[^>]* src="([^"]+)"/.exec(await page.text())?.[1];
      assert((await ask(new URL(script, page.url))).length > 100_000, "The dashboard's script is missing.");
      assert.match(await ask("/batch/api/executions"), /import-orders/);
    } finally {
      server.kill("SIGKILL");
      await exited;
    }
  },

  /** No optional peer is installed, and the bundles run where there is nothing but SQLite's library. */
  esbuild({ scratch, tarball }) {
    const [project, deployed] = [join(scratch, "esbuild"), join(scratch, "deployed")];
    cpSync("test/projects/esbuild", project, { recursive: true });
    writeFileSync(join(project, "package.json"), "{}");
    installWithNpm(project, tarball);
    for (const name of ["better-sqlite3", "bindings", "file-uri-to-path"]) {
      cpSync(join(project, "node_modules", name), join(deployed, "node_modules", name), { recursive: true });
    }
    for (const [format, file] of Object.entries({ esm: "main.mjs", cjs: "main.cjs" })) {
      bundle(project, format, join(deployed, format, file));
      assert.match(run(join(deployed, format), "node", file), /The bundle is whole/);
    }
  },

  pnpm({ scratch, tarball, bin }) {
    const workspace = join(scratch, "pnpm");
    const project = join(workspace, "nightly");
    cpSync("test/projects/pnpm", workspace, { recursive: true });
    cpSync(tarball, join(workspace, "batchwright.tgz"));
    const settings = `storeDir: ${join(scratch, "pnpm-store")}\nupdateNotifier: false\nhoist: false\n`;
    const overrides = `overrides: { better-sqlite3: ${sqliteVersion} }\n`;
    writeFileSync(join(workspace, "pnpm-workspace.yaml"), settings + overrides, { flag: "a" });
    run(workspace, bin("pnpm"), "install", "--ignore-scripts", "--no-frozen-lockfile");
    lendBinding(join(realpathSync(join(project, "node_modules/batchwright")), "../better-sqlite3"));
    assert.match(read(project, "node_modules/batchwright/docs/packaging.md"), /pnpm/);

    run(project, TSC);
    for (const [index, file] of ["job.ts", "dist/job.js"].entries()) {
      writeFileSync(join(project, ".env"), `OUTPUT=${index}.jsonl\nBATCHWRIGHT_DB=sqlite:${index}.db\n`);
      run(project, "node_modules/.bin/batchwright", "run", file, "--env-file", ".env");
      assert.equal(read(project, `${index}.jsonl`), '{"amount":1,"isMainThread":false}\n');
    }
    cpSync("test/projects/esbuild/main.ts", join(project, "main.ts"));
    bundle(project, "cjs", "bundled/main.js");
    assert.match(run(join(project, "bundled"), "node", "main.js"), /The bundle is whole/);
  },
};

export function pack(scratch) {
  const printed = execFileSync("npm", ["pack", "--silent", "--pack-destination", scratch], { encoding: "utf8" });
  return join(scratch, printed.trim().split("\n").at(-1));
}

export async function checkProjects(scratch, tarball, names = Object.keys(PROJECTS)) {
  const tools = join(scratch, "tools");
  mkdirSync(tools, { recursive: true });
  cpSync("test/projects", tools, { recursive: true });
  installWithNpm(tools, tarball);
  for (const name of names) {
    await PROJECTS[name]({ scratch, tarball, tools, bin: (program) => join(tools, "node_modules/.bin", program) });
    console.log(`The ${name} project builds and runs.`);
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const scratch = mkdtempSync(join(tmpdir(), "batchwright-projects-"));
  const names = process.argv.slice(2);
  try {
    await checkProjects(scratch, pack(scratch), names.length > 0 ? names : undefined);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
