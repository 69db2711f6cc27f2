// Bundles each entry point, because loading a hundred small modules would double the time a job takes to start.
import { execSync } from "node:child_process";
import { chmodSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { basename, isAbsolute, join } from "node:path";
import { build } from "rolldown";
import { buildDashboard } from "./build-dashboard.js";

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

const { exports, bin } = JSON.parse(readFileSync("package.json", "utf8"));
const built = [...Object.values(exports).flatMap((entry) => entry.default ?? []), ...Object.values(bin)];
// A module named *-thread.ts is where a worker thread starts, and *-preload.ts is for --import. They go beside the chunks.
const threads = readdirSync("src", { recursive: true, encoding: "utf8" }).filter((path) =>
  /-(thread|preload)\.ts$/.test(path),
);

/**
 * To import one of Node's own modules is to read all its exports, and so to load what they stand for: Web Crypto, file
 * watchers, the argument parser. Each import stays one line, so the source map holds.
 */
const plainBuiltins = {
  name: "plain-builtins",
  renderChunk: (code) => ({
    code: code.replaceAll(
      /^import (\{.*\}) from ("node:.*");$/gm,
      (_, names, id) => `const ${names.replaceAll(" as ", ": ")} = globalThis.process.getBuiltinModule(${id});`,
    ),
    map: null,
  }),
};

rmSync("dist", { recursive: true, force: true });
await build({
  input: Object.fromEntries([
    ...built.map((path) => /dist\/(.*)\.js$/.exec(path)[1]).map((name) => [name, `src/${name}.ts`]),
    ...threads.map((path) => [`chunks/${basename(path, ".ts")}`, join("src", path)]),
  ]),
  external: (id) => !id.startsWith(".") && !isAbsolute(id) && !id.startsWith("src"),
  platform: "node",
  plugins: [plainBuiltins],
  transform: { target: "node20.19" },
  output: {
    dir: "dist",
    chunkFileNames: "chunks/[name]-[hash].js",
    sourcemap: true,
    // Errors are named after their classes.
    keepNames: true,
    codeSplitting: {
      // What nearly every job needs is in three files, of which the threads that need less load only the first.
      groups: [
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
      ],
    },
  },
});
for (const path of Object.values(bin)) chmodSync(path, 0o755);
await buildDashboard();
execSync("tsc --noEmit false --noCheck --emitDeclarationOnly --rootDir src --outDir dist", {
  stdio: "inherit",
});
