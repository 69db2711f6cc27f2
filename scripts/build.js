// Bundles each entry point, because loading a hundred small modules would double the time a job takes to start.
import { execSync } from "node:child_process";
import { chmodSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join, posix } from "node:path";
import { build } from "rolldown";
import { globSync } from "tinyglobby";
import { buildDashboard } from "./build-dashboard.js";
import { installedPackages, plainBuiltins } from "./build-plugins.js";
import { licences } from "./licences.js";

const INPUTS = ["src", "dashboard", "scripts", "package.json", "package-lock.json", "tsconfig.json"];

/** The latest change at or below a path. A directory's own time shows that a file has left it. */
function modified(path) {
  const stats = statSync(path, { throwIfNoEntry: false });
  const within = stats?.isDirectory() ? readdirSync(path).map((name) => modified(join(path, name))) : [];
  return Math.max(stats?.mtimeMs ?? 0, ...within);
}

// A needless build would take dist/ from under another command that is running it. The declarations are written last.
if (process.argv.includes("--if-stale") && modified("dist/index.d.ts") > Math.max(...INPUTS.map(modified)))
  process.exit();

const { dependencies, peerDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const entries = globSync(["src/index.ts", "src/*/index.ts"]);
const nameOf = (path) => path.slice("src/".length, -".ts".length);
// A module named *-thread.ts is where a worker thread starts, and *-preload.ts is for --import. They go beside the chunks.
const threads = globSync("src/**/*-{thread,preload}.ts");

/** What nearly every job needs is in three files, of which the threads that need less load only the first. */
const groups = [
  // The compiler's thread needs nothing else.
  { name: "installed", test: /src.runtime.installed\.ts/, priority: 3 },
  {
    name: "domain",
    test: /src.((domain|errors|runtime|secrets|values)[\\/]|database.(driver|rows|sqlite.sqlite-dialect)\.ts)/,
    priority: 2,
  },
  {
    name: "core",
    test: /src.(definition.job|engine.job-launcher|repository.history.job-explorer|item.(iterable-reader|late-bound))\.ts/,
    priority: 1,
  },
  { name: "command", test: /src.cli.(program|verbs.run)\.ts/ },
];

/** Every library that is neither a dependency nor a peer is built in. */
function bundle(input, plugins, output) {
  return build({
    input: Object.fromEntries(input),
    platform: "node",
    // The groups put some modules that are imported on use into a chunk that is loaded anyway.
    checks: { ineffectiveDynamicImport: false },
    plugins: [installedPackages(Object.keys({ ...dependencies, ...peerDependencies }), entries), ...plugins],
    transform: { target: "node20.19" },
    // Errors are named after their classes, hence `keepNames`.
    output: { dir: "dist", keepNames: true, codeSplitting: { groups }, ...output },
  });
}

/** Node and bundlers load the ES modules however they are asked for, so each class exists once. Jest cannot. */
function writeRequireEntry(name) {
  const forJest = posix.relative(dirname(name), `commonjs/${name}.cjs`).replace(/^(?!\.)/, "./");
  const canRequireEsm = 'process.features.require_module && ".js" in require.extensions';
  writeFileSync(
    `dist/${name}.cjs`,
    `module.exports = ${canRequireEsm} ? require("./index.js") : require("${forJest}");\n`,
  );
}

/** One set of declarations, marked as CommonJS so that both kinds of module may import it. */
function writeDeclarations() {
  execSync("tsc --noEmit false --noCheck --emitDeclarationOnly --rootDir src --outDir dist/types", {
    stdio: "inherit",
  });
  writeFileSync("dist/types/package.json", '{ "type": "commonjs" }\n');
  // Without this line a file exports all that it declares, so a user's own declarations can name whatever they infer.
  for (const path of globSync("dist/types/**/*.d.ts")) {
    const text = readFileSync(path, "utf8");
    if (/^export (?!\{\};)/m.test(text)) writeFileSync(path, text.replace(/^export \{\};\n/m, ""));
  }
  for (const name of entries.map(nameOf)) {
    const types = posix.relative(dirname(name), `types/${name}.js`).replace(/^(?!\.)/, "./");
    writeFileSync(`dist/${name}.d.ts`, `export * from "${types}";\n`);
  }
}

rmSync("dist", { recursive: true, force: true });
mkdirSync("dist");
await buildDashboard();
const named = entries.map((path) => [nameOf(path), path]);
const { output } = await bundle(
  [...named, ["cli/main", "src/cli/main.ts"], ...threads.map((path) => [`chunks/${basename(path, ".ts")}`, path])],
  [plainBuiltins],
  { chunkFileNames: "chunks/[name]-[hash].js", sourcemap: true, sourcemapExcludeSources: true },
);
await bundle(named, [], {
  format: "cjs",
  entryFileNames: "commonjs/[name].cjs",
  chunkFileNames: "chunks/[name]-[hash].cjs",
});
entries.map(nameOf).forEach(writeRequireEntry);
chmodSync("dist/cli/main.js", 0o755);
writeFileSync("dist/LICENSES.txt", licences(output.flatMap((chunk) => chunk.moduleIds ?? [])));
writeDeclarations();
