// Bundles each entry point, because loading a hundred small modules would double the time a job takes to start.
import { execSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { build } from "esbuild";
import { buildDashboard } from "./build-dashboard.js";

const { exports, bin } = JSON.parse(readFileSync("package.json", "utf8"));
const built = [...Object.values(exports).flatMap((entry) => entry.default ?? []), ...Object.values(bin)];
// A module named *-thread.ts is where a worker thread starts. It goes beside the chunks that start it.
const threads = readdirSync("src", { recursive: true, encoding: "utf8" }).filter((path) => path.endsWith("-thread.ts"));

rmSync("dist", { recursive: true, force: true });
await build({
  entryPoints: [
    ...built.map((path) => path.replace(/dist\/(.*)\.js$/, "src/$1.ts")),
    ...threads.map((path) => ({ in: join("src", path), out: `chunks/${basename(path, ".ts")}` })),
  ],
  outdir: "dist",
  outbase: "src",
  chunkNames: "chunks/[name]-[hash]",
  bundle: true,
  splitting: true,
  packages: "external",
  platform: "node",
  format: "esm",
  target: "node20.19",
  sourcemap: true,
  logLevel: "warning",
});
await buildDashboard();
execSync("tsc --noEmit false --noCheck --emitDeclarationOnly --rootDir src --outDir dist", {
  stdio: "inherit",
});
